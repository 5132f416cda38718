// The tool bar and the menus of MainWindow.

#include <QtWidgets>

#include "app/gui/shell/gallery.h"
#include "app/gui/shell/main_window.h"
#include "app/gui/widgets/parts.h"
#include "app/gui/widgets/theme.h"
#include "app/session/process/environment.h"
#include "core/launch/gpu.h"

namespace tilescope::gui {

void MainWindow::addTools() {
    m_toolBar = addToolBar("Tools");
    m_toolBar->setObjectName("tools");
    m_toolBar->setMovable(false);
    m_toolBar->toggleViewAction()->setVisible(false);
    const auto addChoice = [this](const QString& caption, QComboBox* choice) {
        choice->setObjectName(caption.toLower());
        choice->setSizeAdjustPolicy(QComboBox::AdjustToContents);
        m_toolBar->addWidget(makeLabel(" " + caption, true));
        m_toolBar->addWidget(choice);
    };
    const auto addRunButton = [this](const QString& text, const QString& tip, Run run) {
        auto* button = new QPushButton(text);
        button->setObjectName(text);
        button->setToolTip(tip);
        button->setProperty("primary", run == Run::Verify);
        connect(button, &QPushButton::clicked, this, [this, run] { start(run); });
        m_toolBar->addWidget(m_runButtons.emplace_back(button));
    };

    m_targets->addItem("auto");
    for (const Target& target : allTargets()) {
        m_targets->addItem(qs(target.name), static_cast<int>(target.arch));
    }
    m_devices->addItems({"the GPU if there is one", "the GPU", "the simulator"});
    m_captureNote = makeLabel({}, true);
    m_captureNote->setObjectName("capture");
    m_captureNote->setAlignment(Qt::AlignCenter);
    m_captureNote->setWordWrap(false);
    m_captureNote->setMinimumWidth(1);  // a narrow window cuts it off
    m_captureNote->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Preferred);

    addChoice("Kernel", m_kernels);
    addChoice("Target", m_targets);
    m_toolBar->addWidget(m_captureNote);
    addChoice("Run on", m_devices);
    auto* gpus = new QComboBox;
    offerGpus(gpus, m_toolBar->addWidget(gpus));
    addRunButton("Compare", "Have the installed TileLang compile it too, and judge both results (Shift+F6)",
                 Run::Compare);
    addRunButton("Check", "Look for races, bad accesses and deadlocks on the simulator (F6)", Run::Check);
    addRunButton("Verify", "Run the kernel and compare its results with the reference (F5)", Run::Verify);

    connect(m_kernels, &QComboBox::activated, &m_workspace, &Workspace::chooseKernel);
    connect(m_targets, &QComboBox::activated, this, [this](int index) {
        m_settings.arch = archNamed(m_targets->itemText(index).toStdString());
        m_workspace.setArch(m_settings.arch);
    });
    connect(m_devices, &QComboBox::activated, this, [this](int index) {
        m_settings.device = static_cast<Device>(index);
        m_workspace.setDevice(m_settings.device);
    });
}

/// Only where there are several. The driver takes a while to start, so a job asks it.
void MainWindow::offerGpus(QComboBox* choice, QAction* place) {
    choice->setObjectName("gpu");
    choice->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    place->setVisible(false);
    m_workspace.jobs().restart(
        "gpus", [](const JobContext&) { return allGpus(); },
        [choice, place](const std::vector<Gpu>& gpus) {
            for (const Gpu& gpu : gpus) {
                choice->addItem(qformat("{}: {}", gpu.ordinal, gpu.name));
            }
            choice->setCurrentIndex(chosenGpu());
            place->setVisible(gpus.size() > 1);
        });
    connect(choice, &QComboBox::activated, this, [this](int ordinal) {
        useGpu(ordinal);
        m_workspace.reload();  // the target and the script's tensors follow
    });
}

void MainWindow::addMenus() {
    addFileMenu();
    addViewMenu();

    QMenu* kernel = menuBar()->addMenu("&Kernel");
    kernel->addAction("&Previous pass", QKeySequence("Alt+Left"), this, [this] { m_workspace.selection().step(-1); });
    kernel->addAction("&Next pass", QKeySequence("Alt+Right"), this, [this] { m_workspace.selection().step(1); });
    kernel->addAction("Clear the &selection", QKeySequence("Ctrl+Shift+A"), this,
                      [this] { m_workspace.selection().select({}); });
    kernel->addSeparator();
    kernel->addAction("&Verify", Qt::Key_F5, this, [this] { start(Run::Verify); });
    kernel->addAction("&Check", Qt::Key_F6, this, [this] { start(Run::Check); });
    kernel->addAction("Compare with &TileLang", QKeySequence("Shift+F6"), this, [this] { start(Run::Compare); });
    kernel->addAction("C&ancel the run", QKeySequence("Shift+F5"), this, &MainWindow::cancelRuns);

    menuBar()->addMenu("&Help")->addAction("&About Tilescope", this, [this] {
        QMessageBox::about(this, "Tilescope",
                           qformat("<b>Tilescope {}</b><br>A visual debugger for GPU tile kernels.", version()));
    });
}

void MainWindow::addFileMenu() {
    QMenu* file = menuBar()->addMenu("&File");
    file->addAction("&Open…", QKeySequence::Open, this, &MainWindow::browse);
    QMenu* recent = file->addMenu("Open &recent");
    connect(recent, &QMenu::aboutToShow, this, [this, recent] {
        recent->clear();
        for (const QString& path : recentFiles()) {
            recent->addAction(QString(path).replace("&", "&&"), this, [this, path] { openPath(path); });
        }
    });
    file->addAction("&Gallery", QKeySequence("Ctrl+G"), this,
                    [this] { showGallery(!m_showsGallery || m_workspace.document().path().isEmpty()); });
    file->addSeparator();
    file->addAction("&Save", QKeySequence::Save, this, &MainWindow::save);
    QAction* capture = file->addAction("Save &capture…", QKeySequence("Ctrl+Shift+S"), this, &MainWindow::saveCapture);
    capture->setEnabled(false);
    connect(&m_workspace.jobs(), &JobRunner::activityChanged, capture,
            [this, capture] { capture->setEnabled(m_workspace.canSaveCapture()); });
    file->addAction("Re&load", QKeySequence("Ctrl+R"), this, [this] {
        if (!m_showsGallery) {
            m_workspace.reload();
        }
    });
    file->addAction("&Export picture…", QKeySequence("Ctrl+E"), this, &MainWindow::exportPicture);
    file->addSeparator();
    file->addAction("&Quit", QKeySequence("Ctrl+Q"), this, &QWidget::close);
}

void MainWindow::addViewMenu() {
    QMenu* view = menuBar()->addMenu("&View");
    int number = 0;
    for (QDockWidget* each : m_docks) {
        QAction* action = view->addAction(each->windowTitle(), this, [this, each] {
            showView(each->objectName().section(' ', 0, 0));
            each->widget()->setFocus();
        });
        if (each == views().front()) {
            view->insertSeparator(action);
        }
        if (std::ranges::count(views(), each) > 0 && number < 10) {
            action->setShortcut(QKeySequence(qformat("Ctrl+{}", ++number % 10)));
        }
    }
    view->addSeparator();
    QAction* dark = view->addAction("&Dark theme", QKeySequence("Ctrl+Shift+D"), this, [](bool on) {
        QSettings().setValue("dark", on);
        applyTheme(on);
    });
    dark->setCheckable(true);
    dark->setChecked(theme().dark);
    view->addAction("&Reset the arrangement", this, [this] {
        m_dockState.clear();
        if (!m_showsGallery) {
            arrangeDocks();
        }
    });
}

}  // namespace tilescope::gui
