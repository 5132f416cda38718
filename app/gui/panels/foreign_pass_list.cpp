#include "app/gui/panels/foreign_pass_list.h"

#include <QHeaderView>

#include "app/gui/widgets/parts.h"
#include "app/gui/widgets/theme.h"

namespace tilescope::gui {

ForeignPassList::ForeignPassList(Selection& selection) : m_selection(selection) {
    setObjectName("foreign passes");
    setHeaderLabels({"Pass", "Lines", "", "ms"});
    configureTable(*this, 0);
    for (int column = 1; column < columnCount(); ++column) {
        headerItem()->setTextAlignment(column, Qt::AlignRight | Qt::AlignVCenter);
    }
    onRowPicked(this, [this](int row) { m_selection.setForeignStep(row); });
}

void ForeignPassList::fill() {
    const QSignalBlocker quiet(this);
    clear();
    const auto count = [](const char* sign, int lines) {
        return lines == 0 ? QString() : sign + QString::number(lines);
    };
    for (int step = 0; step < std::ssize(m_listed->steps); ++step) {
        const auto& [pass, milliseconds, code] = m_listed->steps[step];
        const Diff none;
        const Diff& diff = code.diff ? *code.diff : none;
        auto* row = new QTreeWidgetItem(
            this, {qs(pass), count("+", diff.added + diff.moved), count("−", diff.removed + diff.moved),
                   milliseconds > 0 ? QString::number(milliseconds, 'f', 1) : ""});
        const std::array colors{m_listed->isIdle(step) ? theme().faint : theme().text, theme().success, theme().error,
                                theme().faint};
        for (int column = 0; column < columnCount(); ++column) {
            row->setForeground(column, colors.at(column));
            row->setTextAlignment(column, (column == 0 ? Qt::AlignLeft : Qt::AlignRight) | Qt::AlignVCenter);
        }
    }
    if (!m_listed->failedPass.empty()) {
        auto* row = new QTreeWidgetItem(this, {qs(m_listed->failedPass) + "  ✖ failed"});
        row->setForeground(0, theme().error);
        row->setFlags(Qt::NoItemFlags);
    }
}

int ForeignPassList::showSteps(bool withIdle) {
    if (std::exchange(m_listed, m_selection.foreignSteps()) != m_selection.foreignSteps()) {
        fill();
    }
    int idle = 0;
    for (int step = 0; step < std::ssize(m_listed->steps); ++step) {
        idle += m_listed->isIdle(step);
        topLevelItem(step)->setHidden(m_listed->isIdle(step) && !withIdle && step != m_selection.foreignStep());
    }
    setCurrentRow(*this, m_selection.foreignStep());
    return idle;
}

}  // namespace tilescope::gui
