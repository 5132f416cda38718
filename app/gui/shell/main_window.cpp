#include "app/gui/shell/main_window.h"

#include <QtWidgets>

#include "app/gui/panels/panels.h"
#include "app/gui/shell/gallery.h"
#include "app/gui/timeline/panels.h"
#include "app/gui/widgets/canvas.h"
#include "app/session/analysis/tile_maps.h"

/// A static library's resources have to be asked for, and from outside any namespace.
static void loadIcons() {
    Q_INIT_RESOURCE(icons);
}

namespace tilescope::gui {
namespace {

constexpr QSize defaultSize(1440, 900);
constexpr int dockLayoutVersion = 2;

}  // namespace

void setUpApplication() {
    loadIcons();
    QApplication::setOrganizationName("Tilescope");
    QApplication::setApplicationName("Tilescope");
    QApplication::setDesktopFileName("tilescope");
    QApplication::setWindowIcon(QIcon(":/tilescope.svg"));
    const bool desktopIsDark = QApplication::palette().window().color().lightness() < 128;
    applyTheme(QSettings().value("dark", desktopIsDark).toBool());
}

MainWindow::MainWindow(Settings settings) : m_settings(std::move(settings)) {
    m_settings.inputs.clear();  // they are about one kernel
    setAcceptDrops(true);
    setDockOptions(AllowNestedDocks | AllowTabbedDocks | GroupedDragging);
    setTabPosition(Qt::AllDockWidgetAreas, QTabWidget::North);
    setCentralWidget(new Gallery([this](const QString& path) { openPath(path); }, [this] { browse(); }));
    m_selected->setTextFormat(Qt::PlainText);
    m_selected->setIndent(6);
    statusBar()->addWidget(m_selected, 1);
    statusBar()->addPermanentWidget(m_activity);
    statusBar()->setSizeGripEnabled(false);
    resize(defaultSize);
    restoreGeometry(QSettings().value("geometry").toByteArray());
    m_dockState = QSettings().value("docks").toByteArray();

    addDocks();
    addTools();
    addMenus();
    showGallery(true);
    followWorkspace();
}

void MainWindow::followWorkspace() {
    // A script may make hundreds of kernels at once, which are then listed once.
    auto* listing = new QTimer(this);
    listing->setSingleShot(true);
    connect(listing, &QTimer::timeout, this, &MainWindow::showKernels);
    connect(&m_workspace, &Workspace::kernelsChanged, listing, qOverload<>(&QTimer::start));
    connect(&m_workspace, &Workspace::buildChanged, this, &MainWindow::showKernels);
    connect(&m_workspace, &Workspace::problemsChanged, this, &MainWindow::showProblems);
    connect(&m_workspace, &Workspace::viewWanted, this, &MainWindow::showView);
    connect(&m_workspace.selection(), &Selection::focusChanged, this, &MainWindow::showSelection);
    connect(&m_workspace.jobs(), &JobRunner::activityChanged, this, &MainWindow::showActivity);
    // Queued, since a job ends before the new build has been announced.
    const auto startWaitingRun = [this] {
        if (m_waitingRun) {
            start(*m_waitingRun);
        }
    };
    connect(&m_workspace.jobs(), &JobRunner::activityChanged, this, startWaitingRun, Qt::QueuedConnection);
    connect(&m_workspace.document(), &Document::stateChanged, this, [this] {
        setWindowTitle(QFileInfo(m_workspace.document().path()).fileName() + "[*] – Tilescope");
        setWindowModified(m_workspace.document().isModified());
    });
}

MainWindow::~MainWindow() {
    qDeleteAll(m_docks);  // their panels refer to the workspace, which goes before the window's children do
}

void MainWindow::addDocks() {
    addDock("source", "Source", makeSourcePanel(m_workspace, m_debugging));
    addDock("pipeline", "Passes", makePassListPanel(m_workspace));
    addDock("parameters", "Parameters", makeParametersPanel(m_workspace));
    addDock("output", "Output", makeOutputPanel(m_workspace));
    addDock("problems", "Problems", makeProblemsPanel(m_workspace));
    addDock("passes", "Snapshot", makeDiffPanel(m_workspace));
    addDock("cuda", "CUDA", makeCudaPanel(m_workspace));
    addDock("layout", "Layout", makeLayoutPanel(m_workspace));
    addDock("banks", "Banks", makeBanksPanel(m_workspace));
    addDock("memory", "Memory", makeMemoryPanel(m_workspace));
    addDock("graph", "Data flow", makeGraphPanel(m_workspace));
    addDock("verify", "Verify", makeVerifyPanel(m_workspace, m_runs, m_debugging));
    addDock("debug", "Debug", makeDebugPanel(m_workspace, m_debugging));
    addDock("timeline", "Timeline", makeTimelinePanel(m_workspace));
    addDock("sweep", "Sweep", makeSweepPanel(m_workspace));
    addDock("compare", "Compare", makeComparePanel(m_workspace, m_comparing));
}

void MainWindow::addDock(const QString& name, const QString& title, Panel* panel) {
    auto* added = m_docks.emplace_back(new QDockWidget(title, this));
    added->setObjectName(name + " dock");
    added->setWidget(panel);

    addDockWidget(Qt::LeftDockWidgetArea, added);
    connect(added, &QDockWidget::visibilityChanged, panel, &Panel::setInSight);
    connect(added, &QDockWidget::dockLocationChanged, this, &MainWindow::updateTitleBars, Qt::QueuedConnection);
    connect(added, &QDockWidget::topLevelChanged, this, &MainWindow::updateTitleBars, Qt::QueuedConnection);
}

QDockWidget* MainWindow::dock(const QString& name) const {
    const auto found = std::ranges::find(m_docks, name + " dock", &QObject::objectName);
    return found == m_docks.end() ? nullptr : *found;
}

std::span<QDockWidget* const> MainWindow::views() const {
    return {std::ranges::find(m_docks, dock("passes")), m_docks.end()};
}

void MainWindow::arrangeDocks() {
    for (QDockWidget* each : m_docks) {
        each->setFloating(false);
        removeDockWidget(each);
    }
    addDockWidget(Qt::LeftDockWidgetArea, dock("source"));
    splitDockWidget(dock("source"), dock("passes"), Qt::Horizontal);
    splitDockWidget(dock("source"), dock("pipeline"), Qt::Vertical);
    splitDockWidget(dock("passes"), dock("problems"), Qt::Vertical);
    tabifyDockWidget(dock("pipeline"), dock("parameters"));
    tabifyDockWidget(dock("pipeline"), dock("output"));
    for (QDockWidget* view : views().subspan(1)) {
        tabifyDockWidget(dock("passes"), view);
    }
    for (QDockWidget* each : m_docks) {
        each->show();
    }
    resizeDocks({dock("source"), dock("passes")}, {width() * 35 / 100, width() * 65 / 100}, Qt::Horizontal);
    resizeDocks({dock("source"), dock("pipeline")}, {height() * 52 / 100, height() * 48 / 100}, Qt::Vertical);
    resizeDocks({dock("passes"), dock("problems")}, {height() * 82 / 100, height() * 18 / 100}, Qt::Vertical);
    dock("pipeline")->raise();
    dock("passes")->raise();
    updateTitleBars();
    showProblems();
}

/// A dock with a tab needs no title as well, and is dragged by that tab.
void MainWindow::updateTitleBars() {
    for (QDockWidget* each : m_docks) {
        const bool hasTab = !each->isFloating() && !tabifiedDockWidgets(each).isEmpty();
        if (QWidget* blank = each->titleBarWidget(); hasTab != (blank != nullptr)) {
            each->setTitleBarWidget(hasTab ? new QWidget : nullptr);
            delete blank;
        }
    }
}

void MainWindow::showGallery(bool shown) {
    if (shown == m_showsGallery) {
        return;
    }
    if (shown && !m_workspace.document().path().isEmpty()) {
        m_dockState = saveState(dockLayoutVersion);
    }
    m_showsGallery = shown;
    centralWidget()->setVisible(shown);
    if (shown) {
        std::ranges::for_each(m_docks, &QWidget::hide);
    } else if (restoreState(m_dockState, dockLayoutVersion)) {
        updateTitleBars();
    } else {
        arrangeDocks();
    }
    m_toolBar->setVisible(!shown);
}

void MainWindow::showView(const QString& name) {
    if (QDockWidget* wanted = dock(name); wanted && !m_workspace.document().path().isEmpty()) {
        showGallery(false);
        wanted->show();
        wanted->raise();
    }
}

void MainWindow::open(LoadRequest request, std::string kernel) {
    m_workspace.open(std::move(request), std::move(kernel));
    m_waitingRun.reset();
    rememberFile(m_workspace.document().path());
    showGallery(false);
    showProblems();
    dock("pipeline")->widget()->setFocus();
}

void MainWindow::openPath(const QString& path) {
    if (!mayLeaveText()) {
        return;
    }
    try {
        open({.file = path.toStdString(), .settings = m_settings});
    } catch (const std::exception& error) {
        statusBar()->showMessage(error.what());
    }
}

void MainWindow::browse() {
    const QString path = QFileDialog::getOpenFileName(this, "Open", QFileInfo(recentFiles().value(0)).path(),
                                                      "Kernels (*.py *.ipynb *.tile *.tilescope);;All files (*)");
    if (!path.isEmpty()) {
        openPath(path);
    }
}

void MainWindow::save() {
    if (const QString error = m_workspace.document().save(); !error.isEmpty()) {
        statusBar()->showMessage("Cannot save: " + error);
    }
}

void MainWindow::saveCapture() {
    const QFileInfo file(m_workspace.document().path());
    // What happens to an existing file is for the capture to say: it is added to, or refused.
    QFileDialog dialog(this, "Save capture", file.dir().filePath(file.completeBaseName() + qs(captureExtension)),
                       "Captures (*.tilescope)");
    dialog.setAcceptMode(QFileDialog::AcceptSave);
    dialog.setOption(QFileDialog::DontConfirmOverwrite);
    dialog.setDefaultSuffix(qs(captureExtension));
    if (dialog.exec() != QDialog::Accepted) {
        return;
    }
    const auto refuse = [this](const Diagnostic& error) {
        QMessageBox::warning(this, "Save capture", paragraph(html(error.message)));
    };
    if (!m_workspace.canSaveCapture()) {
        return refuse({.message = "The file changed meanwhile, and has no compiled kernel now."});
    }
    m_workspace.saveCapture(
        dialog.selectedFiles().front(),
        [this](const std::string& outcome) { statusBar()->showMessage(qs(outcome), 8000); }, refuse);
}

/// The picture that has the focus, or else the first in sight.
void MainWindow::exportPicture() {
    QWidgetList candidates = findChildren<QWidget*>();
    candidates.prepend(focusWidget());
    for (QWidget* widget : candidates) {
        if (auto* picture = dynamic_cast<Canvas*>(widget); picture && picture->isShowing()) {
            picture->askToSave();
            return;
        }
    }
    statusBar()->showMessage("There is no picture in sight to export.", 4000);
}

void MainWindow::start(Run run) {
    if (m_workspace.document().path().isEmpty()) {
        return;
    }
    m_workspace.document().settle();
    m_waitingRun.reset();
    if (m_workspace.awaitsBuild()) {
        m_waitingRun = run;
    } else if (m_runs.canStart()) {
        showView(run == Run::Compare ? "compare" : "verify");
        switch (run) {
            case Run::Verify: return m_runs.verify();
            case Run::Check: return m_runs.check();
            case Run::Compare: return m_comparing.start();
        }
    }
}

void MainWindow::cancelRuns() {
    m_waitingRun.reset();
    m_runs.cancel();
    m_comparing.cancel();
    m_debugging.cancel();
}

void MainWindow::showKernels() {
    const std::vector<Module>& kernels = m_workspace.kernels();
    std::map<std::string_view, int> counts;
    for (const Module& kernel : kernels) {
        ++counts[kernel.name];
    }
    QStringList titles;
    for (const Module& kernel : kernels) {
        titles += counts[kernel.name] > 1 ? qformat("{} ({})", kernel.name, titles.size()) : qs(kernel.name);
    }
    const Capture* capture = m_workspace.capture();
    for (std::size_t i = 0; capture && i < std::min(kernels.size(), capture->kernels.size()); ++i) {
        constexpr int longestVariant = 40;
        const QString variant = qs(capture->kernels[i].variant).left(longestVariant);
        titles[static_cast<int>(i)] += variant.isEmpty() ? "" : ", " + variant;
    }
    m_captureNote->setText(capture ? qformat("A capture of {}. Nothing runs until you ask.", capture->describe()) : "");
    m_targets->setEnabled(!m_workspace.showsCapture());
    m_kernels->clear();
    m_kernels->addItems(titles);
    m_kernels->setCurrentIndex(m_workspace.kernelIndex());

    Settings settings = m_workspace.request().settings;
    if (capture && m_workspace.build()) {
        settings.arch = m_workspace.build()->compiled.source().arch;
    }
    const bool known = !settings.arch && m_workspace.build();
    m_targets->setItemText(
        0, known ? qformat("auto ({})", targetOf(m_workspace.build()->compiled.source().arch).name) : "auto");
    m_targets->setCurrentIndex(settings.arch ? m_targets->findData(static_cast<int>(*settings.arch)) : 0);
    m_devices->setCurrentIndex(static_cast<int>(settings.device));
    if (kernels.empty() && !m_workspace.factories().empty() && !m_workspace.jobs().isRunning(tags::load)) {
        showView("parameters");
    }
}

/// Findings have their place in the Verify view, so they alone do not bring this dock up.
void MainWindow::showProblems() {
    if (!m_showsGallery) {
        const std::size_t count = m_workspace.problems().size();
        dock("problems")->setWindowTitle(count == 0 ? "Problems" : qformat("Problems ({})", count));
        dock("problems")->setVisible(count > m_workspace.findingCount() || m_workspace.isStale());
    }
}

void MainWindow::showSelection() {
    const Focus& focus = m_workspace.selection().focus();
    QStringList parts;
    if (focus.span.line > 0) {
        parts += QFileInfo(qs(focus.span.file)).fileName() + qformat(":{}", focus.span.line);
    }
    if (!focus.buffer.empty()) {
        parts += qs(focus.buffer) + (focus.element ? qformat("[{}]", indexText(*focus.element)) : "");
    }
    if (focus.thread) {
        parts += qformat("thread {}", *focus.thread);
    }
    m_selected->setText(parts.isEmpty() ? "Click a line, a buffer or an element to follow it through every view."
                                        : "Selected: " + parts.join(", "));
}

void MainWindow::showActivity() {
    const JobRunner& jobs = m_workspace.jobs();
    const char* loading = m_workspace.showsCapture() ? "Reading the capture…" : "Running the script…";
    m_activity->setText(jobs.isRunning(tags::compile)       ? "Compiling…"
                        : jobs.isRunning(tags::saveCapture) ? "Saving the capture…"
                        : jobs.isRunning(tags::load)        ? loading
                        : m_comparing.isRunning()           ? "Comparing with TileLang…"
                        : m_runs.isRunning()                ? "Running the kernel…"
                        : jobs.isRunning(tags::assemble)    ? "Assembling…"
                                                            : "");
    for (QWidget* button : m_runButtons) {
        button->setEnabled(m_runs.canStart());
    }
}

bool MainWindow::mayLeaveText() {
    Document& document = m_workspace.document();
    if (document.secure()) {
        return true;
    }
    const auto answer = QMessageBox::warning(this, "Tilescope", "This text is not on the disk. Save it?",
                                             QMessageBox::Save | QMessageBox::Discard | QMessageBox::Cancel);
    if (answer == QMessageBox::Save) {
        save();
    }
    return answer == QMessageBox::Discard || !document.isModified();
}

void MainWindow::closeEvent(QCloseEvent* event) {
    if (!mayLeaveText()) {
        return event->ignore();
    }
    QSettings().setValue("geometry", saveGeometry());
    QSettings().setValue("docks", m_showsGallery ? m_dockState : saveState(dockLayoutVersion));
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
    event->setAccepted(event->mimeData()->urls().value(0).isLocalFile());
}

void MainWindow::dropEvent(QDropEvent* event) {
    openPath(event->mimeData()->urls().value(0).toLocalFile());
}

}  // namespace tilescope::gui
