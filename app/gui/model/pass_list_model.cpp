#include "app/gui/model/pass_list_model.h"

#include "app/gui/widgets/parts.h"
#include "app/gui/widgets/theme.h"
#include "app/session/timeline/clocks.h"

namespace tilescope::gui {

PassListModel::PassListModel(Workspace& workspace, QObject* parent)
    : QAbstractTableModel(parent), m_workspace(workspace) {}

void PassListModel::reset() {
    beginResetModel();
    m_build = m_workspace.build();
    endResetModel();
}

bool PassListModel::isIdle(int row) const {
    if (row == 0 || !hasSnapshot(row)) {
        return false;
    }
    const Snapshot& snapshot = m_build->snapshots()[row];
    return !snapshot.changed && !snapshot.disabled && snapshot.decisions.empty();
}

int PassListModel::rowCount(const QModelIndex& parent) const {
    if (parent.isValid() || !m_build) {
        return 0;
    }
    const bool offersClocks = !m_build->lowering().error && !profile::recordsClocks(m_build->compiled);
    return static_cast<int>(m_build->steps.size()) + (offersClocks || !m_build->lowering().failedPass.empty() ? 1 : 0);
}

int PassListModel::columnCount(const QModelIndex& parent) const {
    return parent.isValid() ? 0 : ColumnCount;
}

std::string_view PassListModel::nameAt(int row) const {
    if (hasSnapshot(row)) {
        return m_build->snapshots()[row].pass;
    }
    return isFailure(row) ? m_build->lowering().failedPass : profile::recordClocksPass.name;
}

QString PassListModel::textAt(int row, int column) const {
    if (column == Name) {
        const bool edited = row == m_workspace.editedSnapshot();
        return qs(nameAt(row)) + (isFailure(row) ? "  ✖ failed" : edited ? "  (edited)" : "");
    }
    if (!hasSnapshot(row) || row == 0 || column == Enabled) {
        return column == Time && row > 0 && !isFailure(row) ? "off" : "";
    }
    const Snapshot& snapshot = m_build->snapshots()[row];
    const auto& diff = m_build->steps[row].diff;
    if (column == Time) {
        return snapshot.disabled ? "off" : QString::number(snapshot.milliseconds, 'f', 1);
    }
    const int lines = diff ? diff->moved + (column == Added ? diff->added : diff->removed) : 0;
    return lines == 0 ? QString() : (column == Added ? "+" : "−") + QString::number(lines);
}

QColor PassListModel::colorAt(int row, int column) const {
    switch (column) {
        case Added: return theme().success;
        case Removed: return theme().error;
        case Time: return theme().faint;
        default: break;
    }
    if (isFailure(row)) {
        return theme().error;
    }
    return row == 0 || (hasSnapshot(row) && m_build->snapshots()[row].changed) ? theme().text : theme().faint;
}

QVariant PassListModel::data(const QModelIndex& index, int role) const {
    const Pass* pass = profile::findAnyPass(nameAt(index.row()));
    const bool optional = pass && pass->optional;
    switch (role) {
        case Qt::DisplayRole: return textAt(index.row(), index.column());
        case Qt::ForegroundRole: return colorAt(index.row(), index.column());
        case Qt::TextAlignmentRole: return headerData(index.column(), Qt::Horizontal, role);
        case Qt::ToolTipRole:
            return pass ? "<p>" + html(pass->summary) + (optional ? " The box turns it on and off." : "") : QVariant();
        case Qt::CheckStateRole:
            if (index.column() == Enabled && optional) {
                return m_workspace.isPassEnabled(pass->name) ? Qt::Checked : Qt::Unchecked;
            }
            return {};
        default: return {};
    }
}

QVariant PassListModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (role == Qt::TextAlignmentRole) {
        return static_cast<int>((section == Name ? Qt::AlignLeft : Qt::AlignRight) | Qt::AlignVCenter);
    }
    const bool titled = role == Qt::DisplayRole && orientation == Qt::Horizontal;
    return titled ? QStringList{"Pass", "Lines", "", "ms", "On"}.value(section) : QVariant();
}

Qt::ItemFlags PassListModel::flags(const QModelIndex& index) const {
    const bool checkable = index.isValid() && data(index, Qt::CheckStateRole).isValid() && !m_workspace.showsCapture();
    return QAbstractTableModel::flags(index) | (checkable ? Qt::ItemIsUserCheckable : Qt::NoItemFlags);
}

bool PassListModel::setData(const QModelIndex& index, const QVariant& value, int role) {
    if (role != Qt::CheckStateRole || !index.isValid()) {
        return false;
    }
    m_workspace.setPassEnabled(std::string(nameAt(index.row())), value.toInt() == Qt::Checked);
    emit dataChanged(index, index);
    return true;
}

}  // namespace tilescope::gui
