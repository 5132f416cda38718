#include "app/gui/shell/screenshot.h"

#include <QtWidgets>

#include "app/gui/widgets/canvas.h"
#include "app/gui/widgets/parts.h"
#include "core/system/files.h"
#include "passes/profile/record_clocks.h"

namespace tilescope::gui {
namespace {

constexpr int scriptGraceMs = 5000;

int snapshotFor(const Build& build, const Screenshot& screenshot) {
    if (!screenshot.pass.empty() && screenshot.view != "compare") {
        const int named = build.snapshotNamed(screenshot.pass);
        if (named < 0) {
            throw UsageError(fmt::format("there is no snapshot named '{}'", screenshot.pass));
        }
        return named;
    }
    const auto interest = [](const Snapshot& snapshot) { return snapshot.changed ? 1 + snapshot.decisions.size() : 0; };
    const auto& snapshots = build.snapshots();
    return screenshot.view == "passes"
               ? static_cast<int>(std::ranges::max_element(snapshots, {}, interest) - snapshots.begin())
               : 0;
}

/// With `pass`, one of TileLang's, goes on to show that.
void compare(MainWindow& window, const std::string& pass) {
    window.comparing().start();
    waitForJobs(window.workspace());
    const ForeignStepsRef& foreign = window.comparing().outcome().steps;
    if (pass.empty() || !foreign) {
        return;
    }
    const auto named = std::ranges::find(foreign->steps, pass, &ForeignSteps::Step::pass);
    if (named == foreign->steps.end()) {
        throw UsageError(fmt::format("TileLang ran no pass named '{}'", pass));
    }
    window.workspace().selection().setForeignStep(static_cast<int>(named - foreign->steps.begin()));
    window.showView("passes");
}

void setUpView(MainWindow& window, const Screenshot& screenshot) {
    Workspace& workspace = window.workspace();
    const Build& build = *workspace.build();
    if (!screenshot.buffer.empty() && !build.bufferNames.contains(screenshot.buffer) &&
        !build.tileNamed(screenshot.buffer)) {
        throw UsageError(fmt::format("the kernel has no buffer named '{}'", screenshot.buffer));
    }
    workspace.selection().setSnapshot(snapshotFor(build, screenshot));
    // A line of the file that has the kernel, which may not be the one that was opened.
    const auto& launches = build.compiled.source().kernels;
    const SourceSpan line{.file = launches.empty() ? "" : launches.front().origin.span.file, .line = screenshot.line};
    workspace.selection().select({.span = line, .buffer = screenshot.buffer});
    const bool mayRun = !workspace.showsCapture();
    if (mayRun && screenshot.view == "verify") {
        window.runs().verify();
    } else if (screenshot.view == "compare") {
        compare(window, screenshot.pass);
    } else if (mayRun && screenshot.view == "debug") {
        // By default before the last statement, when most buffers are filled.
        window.debugging().toggleBreak({screenshot.line > 0 ? line : build.steps.front().after->origins.back().span});
        window.debugging().run(DebugCommand::Continue);
    }
    waitForJobs(workspace);
}

}  // namespace

Offscreen::Offscreen() {
    qputenv("QT_QPA_PLATFORM", "offscreen");
    QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, m_settings.path());
    QLoggingCategory::setFilterRules("default.warning=false");  // the platform warns of each thing that it lacks
}

void waitForJobs(Workspace& workspace) {
    QApplication::processEvents();
    while (!workspace.jobs().isIdle()) {
        QApplication::processEvents(QEventLoop::WaitForMoreEvents);
        QApplication::processEvents();  // a layout or a panel that caught up may start another job
    }
}

int takeScreenshot(MainWindow& window, const Screenshot& screenshot) {
    Workspace& workspace = window.workspace();
    // The picture needs the kernel, and not whatever the script does afterwards.
    QTimer scriptGrace;
    scriptGrace.callOnTimeout([&] { workspace.jobs().cancel(tags::load); });
    QObject::connect(&workspace, &Workspace::buildChanged, &scriptGrace, [&] { scriptGrace.start(scriptGraceMs); });
    if (screenshot.pass == profile::recordClocksPass.name) {
        workspace.showClocks();
    }
    window.showView(qs(screenshot.view));
    waitForJobs(workspace);
    if (workspace.build()) {
        setUpView(window, screenshot);
    }
    writeFile(screenshot.out, pngOf(window.grab().toImage()).toStdString());

    bool wrong = window.runs().outcome().verdict && !window.runs().outcome().verdict->passed;
    const Comparing::Outcome& compared = window.comparing().outcome();
    wrong = wrong || compared.error || (compared.opinion && !compared.opinion->isWell());
    for (const Diagnostic& problem : workspace.problems()) {
        fmt::print(stderr, "{}\n", toString(problem));
        wrong = wrong || problem.severity == Severity::Error;
    }
    if (!workspace.build() && !workspace.document().path().isEmpty()) {
        return 2;
    }
    return wrong ? 1 : 0;
}

}  // namespace tilescope::gui
