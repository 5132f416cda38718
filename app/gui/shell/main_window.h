#pragma once

#include <QComboBox>
#include <QDockWidget>
#include <QLabel>
#include <QMainWindow>

#include "app/gui/model/comparing.h"
#include "app/gui/model/debugging.h"
#include "app/gui/model/runs.h"

namespace tilescope::gui {

class Panel;

/// Names the application, for its settings, and gives it its icon and the remembered theme.
void setUpApplication();

class MainWindow : public QMainWindow {
public:
    /// `settings` hold for every file that is opened.
    explicit MainWindow(Settings settings = {});
    ~MainWindow() override;

    Workspace& workspace() { return m_workspace; }
    Runs& runs() { return m_runs; }
    Comparing& comparing() { return m_comparing; }
    Debugging& debugging() { return m_debugging; }

    /// Throws if the file cannot be read.
    void open(LoadRequest request, std::string kernel = {});

    /// Brings a dock to the front, by the name that `screenshot --view` takes.
    void showView(const QString& name);

private:
    enum class Run : std::uint8_t { Verify, Check, Compare };

    void followWorkspace();
    void addDocks();
    void addDock(const QString& name, const QString& title, Panel* panel);
    QDockWidget* dock(const QString& name) const;
    std::span<QDockWidget* const> views() const;  // the docks that share the large tabbed area
    void arrangeDocks();
    void updateTitleBars();
    void showGallery(bool shown);

    // In menus.cpp.
    void addTools();
    void offerGpus(QComboBox* choice, QAction* place);
    void addMenus();
    void addFileMenu();
    void addViewMenu();

    void openPath(const QString& path);
    void browse();
    void save();
    void saveCapture();
    void exportPicture();
    bool mayLeaveText();  // asks, if it would be lost

    /// On the build of the text as it is now, once there is one.
    void start(Run run);
    void cancelRuns();

    void showKernels();
    void showProblems();
    void showSelection();
    void showActivity();

    void closeEvent(QCloseEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

    Workspace m_workspace;
    Runs m_runs{m_workspace};
    Comparing m_comparing{m_workspace};
    Debugging m_debugging{m_workspace};
    Settings m_settings;
    std::optional<Run> m_waitingRun;
    std::vector<QDockWidget*> m_docks;
    bool m_showsGallery = false;
    QByteArray m_dockState;  // kept while the gallery has the window
    QToolBar* m_toolBar = nullptr;
    QComboBox* m_kernels = new QComboBox;
    QComboBox* m_targets = new QComboBox;
    QComboBox* m_devices = new QComboBox;
    std::vector<QWidget*> m_runButtons;
    QLabel* m_captureNote = nullptr;
    QLabel* m_selected = new QLabel;
    QLabel* m_activity = new QLabel;
};

}  // namespace tilescope::gui
