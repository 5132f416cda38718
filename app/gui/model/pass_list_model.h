#pragma once

#include <QAbstractTableModel>

#include "app/gui/model/workspace.h"

namespace tilescope::gui {

/// A row for each snapshot, and one for the pass that failed or else for record-clocks while it is off.
/// Passes that a kernel can do without have a check box.
class PassListModel : public QAbstractTableModel {
public:
    enum Column : std::uint8_t { Name, Added, Removed, Time, Enabled, ColumnCount };

    PassListModel(Workspace& workspace, QObject* parent);

    void reset();

    /// Whether the row's pass ran, changed nothing and had nothing to say.
    bool isIdle(int row) const;

    bool isFailure(int row) const { return !hasSnapshot(row) && m_build->lowering().error; }

    int rowCount(const QModelIndex& parent = {}) const override;
    int columnCount(const QModelIndex& parent = {}) const override;
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;

private:
    bool hasSnapshot(int row) const { return row < std::ssize(m_build->steps); }
    std::string_view nameAt(int row) const;
    QString textAt(int row, int column) const;
    QColor colorAt(int row, int column) const;

    Workspace& m_workspace;
    BuildRef m_build;
};

}  // namespace tilescope::gui
