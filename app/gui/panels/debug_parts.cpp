#include "app/gui/panels/debug_parts.h"

#include <QtWidgets>

#include "app/gui/widgets/grid_view.h"
#include "app/gui/widgets/parts.h"
#include "app/session/analysis/tile_maps.h"
#include "app/session/analysis/value_map.h"

namespace tilescope::gui {
namespace {

class BuffersTab : public QWidget {
public:
    BuffersTab(Debugging& debugging, Selection& selection) : m_debugging(debugging), m_selection(selection) {
        m_buffers->setObjectName("buffer");
        m_values->setObjectName("values");
        m_readout->setObjectName("value");
        m_buffers->setSizeAdjustPolicy(QComboBox::AdjustToContents);
        m_values->setPlaceholder("At a stop, the buffers in scope appear here with their values.");
        m_physical = makeToggle("Physical order", "As the values lie in memory or in registers", false,
                                [this](bool) { showBuffer(); });
        m_trace = makeButton("History", "How this element of an argument gets its final value",
                             [this] { m_debugging.traceSelection(); });
        m_tools = makeRow({m_buffers, m_physical, m_readout, m_trace});
        makeColumn({m_tools, m_values, m_legend}, m_values, this);
        m_tools->hide();

        connect(&m_debugging, &Debugging::changed, this, &BuffersTab::showStop);
        connect(&m_selection, &Selection::focusChanged, this, &BuffersTab::showFocus);
        connect(m_buffers, &QComboBox::activated, this,
                [this](int index) { select(m_stop->state.buffers[index].name, {}); });
        connect(m_values, &GridView::picked, this, [this](Cell cell) { select(m_shown->name, m_map.elementAt(cell)); });
    }

private:
    /// The statement stays selected, since it shows where the run stands.
    void select(const std::string& buffer, std::optional<Shape> element) {
        m_selection.select({.span = m_stop->origin.span,
                            .statement = m_stop->origin.id,
                            .buffer = buffer,
                            .element = std::move(element)},
                           this);
    }

    void showStop() {
        if (m_stop == m_debugging.stop()) {
            return;
        }
        m_stop = m_debugging.stop();
        const QVariant kept = m_buffers->currentData();
        m_buffers->clear();
        for (std::size_t i = 0; m_stop && i < m_stop->state.buffers.size(); ++i) {
            const BufferState& buffer = m_stop->state.buffers[i];
            m_buffers->addItem(
                qformat("{}: {} {} {}", buffer.name, nameOf(buffer.scope), nameOf(buffer.type), toString(buffer.shape)),
                qs(buffer.name));
        }
        const int selected = m_buffers->findData(qs(m_selection.focus().buffer));
        m_buffers->setCurrentIndex(std::max(0, selected >= 0 ? selected : m_buffers->findData(kept)));
        m_tools->setVisible(m_buffers->count() > 0);
        showBuffer();
    }

    void showBuffer() {
        m_shown = m_buffers->count() == 0
                      ? nullptr
                      : std::shared_ptr<const BufferState>(m_stop, &m_stop->state.buffers[m_buffers->currentIndex()]);
        m_map = m_shown ? mapValues(m_shown, m_physical->isChecked()) : ValueMap{};
        m_physical->setEnabled(m_shown && !m_shown->physical.empty());
        m_values->setGrid(m_map.grid);
        m_legend->setEntries(m_map.grid.legend);
        showMark();
    }

    void showFocus() {
        const int selected = m_buffers->findData(qs(m_selection.focus().buffer));
        if (selected >= 0 && m_shown->name != m_selection.focus().buffer) {
            m_buffers->setCurrentIndex(selected);
            showBuffer();
        } else {
            showMark();
        }
    }

    void showMark() {
        const Focus& focus = m_selection.focus();
        const bool marked = m_shown && focus.picksElementOf(m_shown->name, m_shown->shape);
        m_values->mark(marked ? std::vector{m_map.cellOf(*focus.element)} : std::vector<Cell>{});
        m_readout->setText(marked ? qs(m_map.grid.describe(m_map.cellOf(*focus.element))) : "");
        m_trace->setVisible(marked && m_debugging.canTraceSelection());
    }

    Debugging& m_debugging;
    Selection& m_selection;
    QComboBox* m_buffers = new QComboBox;
    QToolButton* m_physical = nullptr;
    QToolButton* m_trace = nullptr;
    QWidget* m_tools = nullptr;
    QLabel* m_readout = makeLabel();
    GridView* m_values = new GridView;
    Legend* m_legend = new Legend;
    std::shared_ptr<const DebugStop> m_stop;
    std::shared_ptr<const BufferState> m_shown;
    ValueMap m_map;
};

class HistoryTab : public QWidget {
public:
    HistoryTab(Debugging& debugging, Selection& selection) : m_debugging(debugging), m_selection(selection) {
        m_tree->setRootIsDecorated(true);
        m_tree->setIndentation(14);
        m_tree->setExpandsOnDoubleClick(false);
        makeColumn({m_tree, makeRow({m_hint})}, m_tree, this);
        showHistory();

        connect(&m_debugging, &Debugging::historyChanged, this, &HistoryTab::showHistory);
        connect(m_tree, &QTreeWidget::currentItemChanged, this, [this](const QTreeWidgetItem* row) {
            if (row) {
                const HistoryEntry& entry = entryOf(row);
                m_selection.select({.span = entry.origin.span,
                                    .statement = entry.origin.id,
                                    .buffer = entry.buffer,
                                    .element = entry.index},
                                   this);
            }
        });
        connect(m_tree, &QTreeWidget::itemClicked, this, [this](const QTreeWidgetItem* row) {
            if (row->type() == moreRow) {
                m_debugging.expand(row->data(0, Qt::UserRole).toUInt());
            }
        });
        connect(m_tree, &QTreeWidget::itemActivated, this, [this](const QTreeWidgetItem* row) {
            if (row->type() != moreRow && entryOf(row).position) {
                m_debugging.goTo(*entryOf(row).position);
            }
        });
    }

private:
    static constexpr int moreRow = QTreeWidgetItem::UserType;

    const HistoryEntry& entryOf(const QTreeWidgetItem* row) const {
        return m_debugging.history()[row->data(0, Qt::UserRole).toUInt()];
    }

    void showHistory() {
        const std::vector<HistoryEntry>& entries = m_debugging.history();
        const int scrolled = m_tree->verticalScrollBar()->value();
        const QSignalBlocker blocker(m_tree);
        m_tree->clear();
        std::vector<QTreeWidgetItem*> rows;
        std::vector<QTreeWidgetItem*> parents{m_tree->invisibleRootItem()};
        for (const HistoryEntry& entry : entries) {
            const bool written = entry.position.has_value();
            parents.resize(entry.depth + 1);
            parents.push_back(new QTreeWidgetItem(
                parents.back(), {qformat("{}{} = {:.6g}", entry.buffer,
                                         entry.index.empty() ? "" : "[" + indexText(entry.index) + "]", entry.value),
                                 qs(entry.operation), written ? QString::number(entry.origin.span.line) : "",
                                 written ? QString::number(entry.thread) : "", qs(entry.iteration)}));
            parents.back()->setData(0, Qt::UserRole, static_cast<uint>(rows.size()));
            rows.push_back(parents.back());
        }
        for (std::size_t i = 0; i < entries.size(); ++i) {
            const bool elsewhere = entries[i].operation == "earlier kernel" || entries[i].operation == "other block";
            if (entries[i].omittedSources > 0 || elsewhere) {
                auto* more = new QTreeWidgetItem(
                    rows[i], {elsewhere ? "follow it there…" : qformat("{} more…", entries[i].omittedSources)},
                    moreRow);
                more->setData(0, Qt::UserRole, static_cast<uint>(i));
                more->setForeground(0, palette().link());
            }
        }
        m_tree->expandAll();
        m_tree->verticalScrollBar()->setValue(scrolled);
        m_hint->setText(entries.empty()
                            ? "Pick an element of an output in the Verify view, and press History."
                            : "Each value is made from those below it. Double-click one to stop where it is written.");
    }

    Debugging& m_debugging;
    Selection& m_selection;
    QTreeWidget* m_tree = makeTable("history", {"Value", "Made by", "Line", "Thread", "Iteration"});
    QLabel* m_hint = makeLabel({}, true);
};

class BreakpointsTab : public QScrollArea {
public:
    explicit BreakpointsTab(Debugging& debugging) : m_debugging(debugging) {
        setWidgetResizable(true);
        setFrameShape(QFrame::NoFrame);
        showBreaks();
        // Queued, since the button that removes a breakpoint goes with it.
        connect(&m_debugging, &Debugging::breaksChanged, this, &BreakpointsTab::showBreaks, Qt::QueuedConnection);
    }

private:
    void showBreaks() {
        auto* form = new QWidget;
        auto* rows = new QFormLayout(form);
        for (std::size_t i = 0; i < m_debugging.breaks().size(); ++i) {
            const auto& [place, condition] = m_debugging.breaks()[i];
            auto* field = new QLineEdit(condition);
            field->setObjectName("condition");
            field->setPlaceholderText("always, or only if:  block=1,0  warp=2  k=3");
            connect(field, &QLineEdit::textEdited, this,
                    [this, i](const QString& text) { m_debugging.setCondition(i, text); });
            const auto remove = [this, at = place] { m_debugging.toggleBreak(at); };
            auto* row = new QHBoxLayout;
            row->addWidget(field, 1);
            row->addWidget(makeButton("Remove", "Remove this breakpoint", remove));
            rows->addRow(qformat("{} {}", place.id != 0 ? "A statement of line" : "Line", place.span.line), row);
        }
        rows->addRow(makeLabel("Click a line's number, in the source or above, to set or remove a breakpoint.", true));
        setWidget(form);
    }

    Debugging& m_debugging;
};

}  // namespace

QWidget* makeBuffersTab(Debugging& debugging, Selection& selection) {
    return new BuffersTab(debugging, selection);
}

QWidget* makeHistoryTab(Debugging& debugging, Selection& selection) {
    return new HistoryTab(debugging, selection);
}

QWidget* makeBreakpointsTab(Debugging& debugging) {
    return new BreakpointsTab(debugging);
}

}  // namespace tilescope::gui
