// The passes, with their times and the lines that each changed. The current row is the snapshot that others show.

#include <QtWidgets>

#include "app/gui/model/pass_list_model.h"
#include "app/gui/panels/panels.h"

namespace tilescope::gui {
namespace {

class PassListPanel : public Panel {
public:
    explicit PassListPanel(Workspace& workspace) : Panel(workspace), m_model(new PassListModel(workspace, this)) {
        m_list->setObjectName("passes");
        m_list->setModel(m_model);
        configureTable(*m_list, PassListModel::Name);
        m_list->header()->setSectionResizeMode(QHeaderView::Fixed);  // fitting would measure all rows at each step
        m_list->header()->setDefaultSectionSize(56);
        m_list->header()->resizeSection(PassListModel::Enabled, 32);
        m_list->header()->setSectionResizeMode(PassListModel::Name, QHeaderView::Stretch);
        m_showIdle = makeToggle("Show idle passes", "Also list the passes that changed nothing in this kernel", false,
                                [this](bool) { foldIdlePasses(); });
        makeColumn({m_list, makeRow({m_total, m_showIdle})}, m_list, this);
        setFocusProxy(m_list);

        connect(m_list->selectionModel(), &QItemSelectionModel::currentRowChanged, this,
                [this](const QModelIndex& row) { m_selection.setSnapshot(row.row()); });
        connect(m_list, &QTreeView::activated, this, [this](const QModelIndex& row) {
            if (row.row() >= std::ssize(build()->steps) && !m_model->isFailure(row.row())) {
                m_workspace.showClocks();
            }
            emit m_workspace.viewWanted(m_model->isFailure(row.row()) ? "problems" : "passes");
        });
    }

private:
    void showBuild() override {
        m_model->reset();
        foldIdlePasses();
        double milliseconds = 0;
        for (std::size_t i = 0; build() && i < build()->steps.size(); ++i) {
            milliseconds += build()->snapshots()[i].milliseconds;
        }
        m_total->setText(build() ? qformat("{} passes in {:.0f} ms", build()->steps.size() - 1, milliseconds) : "");
    }

    void foldIdlePasses() {
        int idle = 0;
        for (int row = 0; row < m_model->rowCount(); ++row) {
            idle += m_model->isIdle(row);
            m_list->setRowHidden(row, {},
                                 m_model->isIdle(row) && !m_showIdle->isChecked() && row != m_selection.snapshot());
        }
        m_showIdle->setText(qformat("Show {} that changed nothing", idle));
        m_showIdle->setVisible(idle > 0);
    }

    void showSnapshot() override { m_list->setCurrentIndex(m_model->index(m_selection.snapshot(), 0)); }

    PassListModel* m_model;
    QTreeView* m_list = new QTreeView;
    QLabel* m_total = makeLabel({}, true);
    QToolButton* m_showIdle = nullptr;
};

}  // namespace

Panel* makePassListPanel(Workspace& workspace) {
    return new PassListPanel(workspace);
}

}  // namespace tilescope::gui
