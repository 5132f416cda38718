// Shared memory by address and by time, against the target's limit; and how many blocks fit on an SM.

#include <QtWidgets>

#include "app/gui/panels/panels.h"
#include "app/gui/widgets/canvas.h"
#include "core/system/integers.h"
#include "core/target/multiprocessor.h"

namespace tilescope::gui {
namespace {

/// Barriers are all grey, which is the last category.
QColor colorOfAllocation(const MemoryMap& map, std::size_t index) {
    constexpr std::int64_t grey = 7;
    const bool barrier = map.allocations[index].buffer->type == DType::MBarrier;
    return QColor::fromRgba(categoryColor(barrier ? grey : static_cast<std::int64_t>(index) % grey));
}

/// Addresses run across, and the kernel's source lines down.
class MemoryPicture : public Canvas {
public:
    explicit MemoryPicture(std::function<void(int allocation)> picked) : m_picked(std::move(picked)) {}

    void setMap(MemoryMap map, QStringList stepTexts) {
        m_map = std::move(map);
        m_stepTexts = std::move(stepTexts);
        resetView();
    }

    void light(int allocation, int step) {
        m_litAllocation = allocation;
        m_litStep = step;
        update();
    }

private:
    static constexpr double left = 300;
    static constexpr double chartWidth = 590;
    static constexpr double top = 96;
    static constexpr double rowHeight = 26;

    QSizeF sceneSize() const override {
        const auto rows = static_cast<double>(std::max<std::size_t>(m_map.steps.size(), 1));
        return m_map.allocations.empty() ? QSizeF() : QSizeF(left + chartWidth + 8, top + (rowHeight * rows) + 8);
    }
    double initialScale(QSizeF room) const override { return std::min(1.0, room.width() / (left + chartWidth + 8)); }
    bool centered() const override { return false; }

    QRectF boxOf(const SharedAllocation& allocation) const {
        const double perByte = chartWidth / static_cast<double>(std::max<std::int64_t>(m_map.usedBytes, 1));
        return {left + (perByte * static_cast<double>(allocation.offset)), top + (rowHeight * allocation.first),
                std::max(3.0, perByte * static_cast<double>(allocation.bytes)),
                rowHeight * (allocation.last - allocation.first + 1)};
    }

    int allocationAt(QPointF scene) const {
        const auto found = std::ranges::find_if(
            m_map.allocations, [&](const SharedAllocation& one) { return boxOf(one).contains(scene); });
        return found == m_map.allocations.end() ? -1 : static_cast<int>(found - m_map.allocations.begin());
    }

    void pick(QPointF scene) override { m_picked(allocationAt(scene)); }

    QString tipAt(QPointF scene) const override {
        const int index = allocationAt(scene);
        return index < 0 ? QString()
                         : qformat("{}: {}", m_map.allocations[index].buffer->name,
                                   describeBytes(m_map.allocations[index].bytes));
    }

    void draw(QPainter& painter, const View& view) override {
        painter.translate(view.origin);
        painter.scale(view.scale, view.scale);
        drawLimit(painter);
        drawSteps(painter, view.visible());
        for (std::size_t i = 0; i < m_map.allocations.size(); ++i) {
            drawAllocation(painter, i);
        }
    }

    void drawLimit(QPainter& painter) const {
        const Target& target = targetOf(m_map.arch);
        const std::int64_t limit = target.sharedBytesPerBlock;
        const double perByte = (left + chartWidth) / static_cast<double>(std::max(limit, m_map.usedBytes));
        const QRectF allowed(0, 24, perByte * static_cast<double>(limit), 16);
        painter.setFont(font());
        painter.setPen(m_map.usedBytes > limit ? theme().error : theme().text);
        painter.drawText(QPointF(0, 15), qformat("{} of the {} that a block may have on {}",
                                                 describeBytes(m_map.usedBytes), describeBytes(limit), target.name));
        painter.fillRect(allowed, theme().border);
        painter.fillRect(QRectF(0, 24, perByte * static_cast<double>(m_map.usedBytes), 16), theme().error);
        painter.fillRect(QRectF(0, 24, perByte * static_cast<double>(std::min(limit, m_map.usedBytes)), 16),
                         theme().accent);

        painter.setPen(theme().faint);
        const QRectF ruler(left, top - 22, chartWidth, 18);
        painter.drawText(ruler.translated(-left, 0), Qt::AlignLeft, "In use during");
        painter.drawText(ruler, Qt::AlignLeft, "0");
        painter.drawText(ruler, Qt::AlignHCenter, "address");
        painter.drawText(ruler, Qt::AlignRight, qs(describeBytes(m_map.usedBytes)));
    }

    void drawSteps(QPainter& painter, const QRectF& visible) const {
        painter.setFont(monoFont(11));
        for (int step = 0; step < m_stepTexts.size(); ++step) {
            const QRectF row(0, top + (rowHeight * step), left + chartWidth, rowHeight);
            if (row.intersects(visible)) {
                painter.fillRect(
                    row, step == m_litStep ? withAlpha(theme().lit, 70) : withAlpha(theme().window, step % 2 * 255));
                painter.setPen(theme().text);
                painter.drawText(row, Qt::AlignVCenter,
                                 painter.fontMetrics().elidedText(m_stepTexts[step], Qt::ElideRight, left - 8));
            }
        }
    }

    void drawAllocation(QPainter& painter, std::size_t index) const {
        const SharedAllocation& allocation = m_map.allocations[index];
        const QRectF box = boxOf(allocation);
        painter.fillRect(box, withAlpha(colorOfAllocation(m_map, index), 225));
        painter.setPen(theme().base);
        for (std::int64_t stage = 1; stage < allocation.stages; ++stage) {
            const double x =
                box.left() + (box.width() * static_cast<double>(stage) / static_cast<double>(allocation.stages));
            const double notch = std::max(4.0, (box.height() / 2) - 18);  // leaves room for the label
            painter.drawLine(QPointF(x, box.top()), QPointF(x, box.top() + notch));
            painter.drawLine(QPointF(x, box.bottom() - notch), QPointF(x, box.bottom()));
        }
        painter.setPen(std::cmp_equal(index, m_litAllocation) ? QPen(theme().text, 2) : QPen(theme().base, 1));
        painter.drawRect(box);

        QString text = qs(allocation.buffer->name);
        text += (box.height() >= 2 * rowHeight ? "\n" : " ") +
                (allocation.stages > 1 ? qformat("{} × ", allocation.stages) : "") +
                qs(describeBytes(allocation.bytes / allocation.stages));
        if (painter.fontMetrics().size(0, text).width() >= box.width() - 4) {
            text = qs(allocation.buffer->name);
        }
        painter.setPen(QColor(0x1f2430));
        if (painter.fontMetrics().size(0, text).width() < box.width() - 4) {
            painter.drawText(box, Qt::AlignCenter, text);
        }
    }

    std::function<void(int)> m_picked;
    MemoryMap m_map;
    QStringList m_stepTexts;
    int m_litAllocation = -1;
    int m_litStep = -1;
};

class MemoryPanel : public Panel {
public:
    explicit MemoryPanel(Workspace& workspace) : Panel(workspace) {
        m_picture->setObjectName("memory");
        m_occupancy->setObjectName("occupancy");
        QSplitter* parts = makeSplitter(
            Qt::Vertical, {{m_picture, 3}, {makeSplitter(Qt::Horizontal, {{m_list, 1}, {m_occupancy, 1}}), 2}});
        makeColumn({m_launches, parts}, parts, this);
        setFocusProxy(m_picture);
        onRowPicked(m_list, [this](int row) { pick(row); });
        connect(m_launches, &QComboBox::activated, this, &MemoryPanel::refresh);
        connect(&m_workspace, &Workspace::assemblyChanged, this, &MemoryPanel::refresh);
    }

private:
    void showBuild() override {
        listLaunches(*m_launches);
        m_map = m_launches->count() > 0 ? build()->memory[m_launches->currentIndex()] : MemoryMap{};
        QStringList stepTexts;
        for (const SourceSpan& step : m_map.steps) {
            stepTexts += qformat("{:3} ", step.line) + m_workspace.sourceLine(step);
        }
        m_picture->setPlaceholder(build() ? "This kernel uses no shared memory." : "");
        m_picture->setMap(m_map, stepTexts);

        m_list->clear();
        for (std::size_t i = 0; i < m_map.allocations.size(); ++i) {
            const SharedAllocation& allocation = m_map.allocations[i];
            auto* row =
                new QTreeWidgetItem(m_list, {qs(allocation.buffer->name), qs(nameOf(allocation.buffer->type)),
                                             QString::number(allocation.offset), qs(describeBytes(allocation.bytes)),
                                             QString::number(allocation.stages)});
            row->setData(0, Qt::DecorationRole, colorOfAllocation(m_map, i));
        }
        m_occupancy->setContent(m_launches->count() > 0 ? describeOccupancy() : "");
    }

    QString describeOccupancy() const {
        const AssemblyRef& assembly = m_workspace.assembly();
        const KernelResources used =
            assembly ? assembly->binary.kernels.at(m_launches->currentIndex()) : KernelResources{};
        const Target& target = targetOf(m_map.arch);
        const auto limits = occupancyLimits(target, m_map.threads, m_map.usedBytes, used.registers);
        const int blocks = limits.front().blocks;
        const std::map<std::string_view, QString> uses{
            {"shared memory", qs(describeBytes(m_map.usedBytes) + " a block")},
            {"threads", qformat("{} a block", m_map.threads)},
            {"registers", qformat("{} a thread", used.registers)},
            {"block slots", ""}};
        QString text =
            qformat("<p><b>{}{} block{} on each SM</b>, limited by {}: {} of {} warps.</p><table cellpadding='2'>",
                    assembly ? "" : "At most ", blocks, blocks == 1 ? "" : "s", limits.front().resource,
                    blocks * divideUp(m_map.threads, warpSize), target.threadsPerSm / warpSize);
        for (const OccupancyLimit& limit : limits) {
            text += qformat("<tr><td>{}</td><td style='padding:2px 14px'>", limit.resource) +
                    colored(uses.at(limit.resource), theme().faint) +
                    qformat("</td><td>room for {}</td></tr>", limit.blocks);
        }
        text += "</table><p>";
        if (!assembly) {
            return text + colored("Registers and spills are known once the CUDA is assembled.", theme().faint);
        }
        if (used.stackBytes + used.spillStoreBytes == 0) {
            return text + "No registers are spilled.";
        }
        return text + colored(qformat("▲ Each thread has {} of local memory; spills store {} and load {}.",
                                      describeBytes(used.stackBytes), describeBytes(used.spillStoreBytes),
                                      describeBytes(used.spillLoadBytes)),
                              theme().warning);
    }

    void showFocus(bool /*reveal*/) override {
        const auto allocation = std::ranges::find(m_map.allocations, focus().buffer,
                                                  [](const SharedAllocation& one) { return one.buffer->name; });
        const auto step = std::ranges::find_if(m_map.steps, [&](const SourceSpan& span) {
            return span.line == focus().span.line && span.file == focus().span.file;
        });
        const int row =
            allocation == m_map.allocations.end() ? -1 : static_cast<int>(allocation - m_map.allocations.begin());
        setCurrentRow(*m_list, row);
        m_picture->light(row, static_cast<int>(step - m_map.steps.begin()));
    }

    void pick(int index) {
        select(index < 0 ? Focus{}
                         : Focus{.span = m_map.allocations[index].origin.span,
                                 .buffer = m_map.allocations[index].buffer->name});
    }

    QComboBox* m_launches = new QComboBox;
    MemoryPicture* m_picture = new MemoryPicture([this](int index) { pick(index); });
    QTreeWidget* m_list = makeTable("allocations", {"Buffer", "Type", "Offset", "Size", "Stages"});
    Prose* m_occupancy = new Prose;
    MemoryMap m_map;
};

}  // namespace

Panel* makeMemoryPanel(Workspace& workspace) {
    return new MemoryPanel(workspace);
}

}  // namespace tilescope::gui
