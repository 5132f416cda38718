// The passes, with their times and the lines that each changed. The current row is the snapshot that others show.

#include <QtWidgets>

#include "app/gui/model/pass_list_model.h"
#include "app/gui/panels/foreign_pass_list.h"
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
                                [this](bool) { showSnapshot(); });
        m_compilers->setObjectName("compiler");
        m_compilers->addItems({"Tilescope", ""});
        m_compilers->setSizeAdjustPolicy(QComboBox::AdjustToContents);
        m_compilerRow = makeRow({makeLabel("Passes of", true), m_compilers, nullptr});
        m_lists->addWidget(m_list);
        m_lists->addWidget(m_foreign);
        makeColumn({m_compilerRow, m_lists, makeRow({m_total, m_showIdle})}, m_lists, this);

        setFocusProxy(m_list);

        connect(m_compilers, &QComboBox::activated, this, [this](int index) { m_selection.setForeignStep(index - 1); });
        connect(m_foreign, &QTreeView::activated, this, [this] { emit m_workspace.viewWanted("passes"); });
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
    void showBuild() override { m_model->reset(); }

    void showSnapshot() override {
        const ForeignStepsRef& foreign = m_selection.foreignSteps();
        const bool isForeign = m_selection.foreignStep() >= 0;
        m_compilerRow->setVisible(foreign != nullptr);
        m_compilers->setItemText(1, foreign ? qs(foreign->compiler) : "");
        m_compilers->setCurrentIndex(isForeign ? 1 : 0);
        m_lists->setCurrentIndex(isForeign ? 1 : 0);
        setFocusProxy(m_lists->currentWidget());
        const int idle = isForeign ? m_foreign->showSteps(m_showIdle->isChecked()) : showOurSteps();
        m_showIdle->setText(qformat("Show {} unchanged", idle));
        m_showIdle->setVisible(idle > 0);
        m_total->setText(isForeign ? totalOf(foreign->steps) : build() ? totalOf(build()->snapshots()) : "");
    }

    /// Returns how many passes changed nothing.
    int showOurSteps() {
        int idle = 0;
        for (int row = 0; row < m_model->rowCount(); ++row) {
            idle += m_model->isIdle(row);
            m_list->setRowHidden(row, {},
                                 m_model->isIdle(row) && !m_showIdle->isChecked() && row != m_selection.snapshot());
        }
        m_list->setCurrentIndex(m_model->index(m_selection.snapshot(), 0));
        return idle;
    }

    template <typename Step>
    static QString totalOf(const std::vector<Step>& steps) {
        double milliseconds = 0;
        for (const Step& step : steps) {
            milliseconds += step.milliseconds;
        }
        return qformat("{} passes in {:.0f} ms", steps.size() - 1, milliseconds);
    }

    PassListModel* m_model;
    QComboBox* m_compilers = new QComboBox;
    QWidget* m_compilerRow = nullptr;
    QStackedWidget* m_lists = new QStackedWidget;
    ForeignPassList* m_foreign = new ForeignPassList(m_selection);
    QTreeView* m_list = new QTreeView;
    QLabel* m_total = makeLabel({}, true);
    QToolButton* m_showIdle = nullptr;
};

}  // namespace

Panel* makePassListPanel(Workspace& workspace) {
    return new PassListPanel(workspace);
}

}  // namespace tilescope::gui
