// The data flow of the current snapshot: buffers by memory level, operations by role.

#include <QtWidgets>

#include "app/gui/model/flow_layout.h"
#include "app/gui/panels/panels.h"
#include "app/gui/widgets/canvas.h"
#include "app/gui/widgets/mono_text.h"

namespace tilescope::gui {
namespace {

Color colorOfLevel(Scope scope) {
    switch (scope) {
        case Scope::Global: return categoryColor(0);
        case Scope::Shared: return categoryColor(3);
        case Scope::Tensor: return categoryColor(4);
        default: return categoryColor(2);
    }
}

class FlowPicture : public Canvas {
public:
    FlowPicture(const Selection& selection, std::function<void(Focus)> picked)
        : m_selection(selection), m_picked(std::move(picked)) {}

    double characterWidth() const { return m_text.advance(); }

    void setGraph(FlowLayout layout) {
        const bool sameSize = layout.size == m_layout.size;
        m_layout = std::move(layout);
        sameSize ? update() : resetView();
    }

    void revealLit() {
        for (int i = 0; i < std::ssize(m_layout.operations); ++i) {
            if (isOperationLit(i)) {
                reveal(m_layout.operations[i].box);
                return;
            }
        }
    }

private:
    static constexpr double smallestReadableScale = 0.7;

    QSizeF sceneSize() const override { return m_layout.operations.empty() ? QSizeF() : m_layout.size; }
    double initialScale(QSizeF room) const override {
        return std::max(smallestReadableScale, Canvas::initialScale(room));
    }

    bool isBufferLit(int index) const { return m_layout.flow.buffers[index].name == m_selection.focus().buffer; }

    bool isOperationLit(int index) const {
        const SourceSpan& span = m_layout.flow.operations[index].origin.span;
        const Focus& focus = m_selection.focus();
        // An operation stands for several statements, so any statement of its line lights it.
        return m_selection.lights(m_layout.flow.operations[index].origin) ||
               (span.line == focus.span.line && span.file == focus.span.file);
    }

    void pick(QPointF scene) override {
        Focus picked;
        for (std::size_t i = 0; i < m_layout.buffers.size(); ++i) {
            if (m_layout.buffers[i].box.contains(scene)) {
                picked = {.span = m_layout.flow.buffers[i].span, .buffer = m_layout.flow.buffers[i].name};
            }
        }
        for (std::size_t i = 0; i < m_layout.operations.size(); ++i) {
            if (m_layout.operations[i].box.contains(scene)) {
                picked = {.span = m_layout.flow.operations[i].origin.span};
            }
        }
        m_picked(std::move(picked));
    }

    void draw(QPainter& painter, const View& view) override {
        const QRectF visible = view.visible().adjusted(-20, -20, 20, 20);
        painter.setRenderHint(QPainter::Antialiasing);
        painter.translate(view.origin);
        painter.scale(view.scale, view.scale);
        for (const FlowLayout::Role& role : m_layout.roles) {
            drawRole(painter, role);
        }
        for (const FlowLayout::Edge& edge : m_layout.edges) {
            if (edge.line.controlPointRect().adjusted(-1, -1, 1, 1).intersects(visible)) {
                const bool lit = isBufferLit(edge.buffer) || isOperationLit(edge.operation);
                const QColor color = lit ? theme().text : withAlpha(theme().faint, 190);
                painter.strokePath(edge.line, QPen(color, lit ? 2 : 1 / view.scale));
                painter.setPen(Qt::NoPen);
                painter.setBrush(color);
                painter.drawPolygon(edge.arrow);
            }
        }
        for (int i = 0; i < std::ssize(m_layout.buffers); ++i) {
            const QColor fill = QColor::fromRgba(colorOfLevel(m_layout.flow.buffers[i].scope));
            drawNode(painter, visible, m_layout.buffers[i], fill, isBufferLit(i));
        }
        for (int i = 0; i < std::ssize(m_layout.operations); ++i) {
            drawNode(painter, visible, m_layout.operations[i], std::nullopt, isOperationLit(i));
        }
        m_text.flush(painter);
    }

    void drawRole(QPainter& painter, const FlowLayout::Role& role) {
        const auto thread = m_selection.focus().thread;
        const bool lit = thread && *thread >= role.threads.begin && *thread < role.threads.end;
        painter.fillRect(role.box, lit ? withAlpha(theme().lit, 50) : theme().window);
        m_text.add(painter, role.box.topLeft() + QPointF(5, 1),
                   role.threads.size() == 1 ? fmt::format("thread {}", role.threads.begin)
                                            : fmt::format("threads {}-{}", role.threads.begin, role.threads.end - 1),
                   theme().faint);
    }

    /// A buffer is a filled box, and an operation a rounded outline.
    void drawNode(QPainter& painter, const QRectF& visible, const FlowLayout::Node& node, std::optional<QColor> fill,
                  bool lit) {
        if (!node.box.intersects(visible)) {
            return;
        }
        if (lit) {
            painter.setPen(Qt::NoPen);
            painter.setBrush(theme().lit);
            painter.drawRoundedRect(node.box.adjusted(-4, -4, 4, 4), fill ? 4 : 14, fill ? 4 : 14);
        }
        painter.setBrush(fill.value_or(theme().base));
        painter.setPen(fill ? QPen(Qt::NoPen) : QPen(theme().faint, 0));
        painter.drawRoundedRect(node.box, fill ? 0 : 10, fill ? 0 : 10);
        const auto addLine = [&](const std::string& text, double y, QColor color) {
            m_text.add(painter, {node.box.center().x() - (columnsIn(text) * m_text.advance() / 2), y}, text, color);
        };
        addLine(node.title, node.box.center().y() - m_text.lineHeight(), fill ? QColor(0x11141a) : theme().text);
        addLine(node.detail, node.box.center().y(), fill ? QColor(0x3a4150) : theme().faint);
    }

    const Selection& m_selection;
    std::function<void(Focus)> m_picked;
    FlowLayout m_layout;
    MonoText m_text{11};
};

class GraphPanel : public Panel {
public:
    explicit GraphPanel(Workspace& workspace) : Panel(workspace) {
        m_picture->setObjectName("graph");
        m_picture->setPlaceholder("Nothing flows here.");
        auto* legend = new Legend;
        legend->setEntries({{colorOfLevel(Scope::Global), "global memory"},
                            {colorOfLevel(Scope::Shared), "shared memory"},
                            {colorOfLevel(Scope::Fragment), "registers"},
                            {colorOfLevel(Scope::Tensor), "tensor memory"}});
        makeColumn({makeRow({m_title, m_launches}), m_picture, legend}, m_picture, this);
        setFocusProxy(m_picture);
        connect(m_launches, &QComboBox::activated, this, &GraphPanel::refresh);
    }

private:
    void showBuild() override { listLaunches(*m_launches); }

    void showSnapshot() override {
        if (m_launches->count() == 0) {
            m_workspace.jobs().cancel("graph");
            m_picture->setGraph({});
            m_title->clear();
            return;
        }
        const int snapshot = m_selection.snapshot();
        m_title->setText(snapshot == 0 ? "Data flow in the source. Step through the passes to see it change."
                                       : qformat("Data flow after {}", build()->snapshots()[snapshot].pass));
        m_workspace.jobs().restart(
            "graph",
            [build = build(), snapshot, launch = m_launches->currentIndex(),
             width = m_picture->characterWidth()](const JobContext&) {
                const Module& module = build->snapshots()[snapshot].module;
                return layOut(dataFlowOf(module, module.kernels[launch]), width);
            },
            [this](FlowLayout layout) { m_picture->setGraph(std::move(layout)); });
    }

    void showFocus(bool reveal) override {
        if (reveal) {
            m_picture->revealLit();
        }
        m_picture->update();
    }

    QLabel* m_title = makeLabel();
    QComboBox* m_launches = new QComboBox;
    FlowPicture* m_picture = new FlowPicture(m_selection, [this](Focus picked) { select(std::move(picked)); });
};

}  // namespace

Panel* makeGraphPanel(Workspace& workspace) {
    return new GraphPanel(workspace);
}

}  // namespace tilescope::gui
