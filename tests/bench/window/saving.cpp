// bench_saving FILE SAVES [verify]: opens FILE in the window, offscreen, and then changes it on disk as an editor
// would. Prints a line of JSON for each painted result. waiting.py starts it, on a copy of the file.

#include <fmt/core.h>

#include <QtWidgets>
#include <chrono>

#include "app/gui/shell/screenshot.h"
#include "core/system/files.h"

namespace tilescope::gui {
namespace {

constexpr int patienceMs = 120'000;
constexpr int firstPauseMs = 5000;  // nobody has read the views and made an edit sooner
constexpr int pauseMs = 1500;

/// The same clock as Python's time.monotonic().
double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Returns when the frame that shows it has been painted.
double waitUntil(const std::function<bool()>& shown) {
    QTimer patience;
    patience.setSingleShot(true);
    patience.start(patienceMs);
    while (!shown()) {
        ensure(patience.isActive(), "the window answers");
        QApplication::processEvents(QEventLoop::WaitForMoreEvents);
    }
    QApplication::processEvents();
    return now();
}

void pause(Workspace& workspace, int milliseconds) {
    waitForJobs(workspace);
    QEventLoop loop;
    QTimer::singleShot(milliseconds, &loop, &QEventLoop::quit);
    loop.exec();
}

/// Each save gives a shared tile a new name. That changes the IR and the CUDA, so no cache knows the kernel.
void save(MainWindow& window, const QString& original, const QString& tile, int number, bool verifies) {
    Workspace& workspace = window.workspace();
    const QString renamed = QString("%1_%2").arg(tile).arg(number);
    const QString text = QString(original).replace(QRegularExpression("\\b" + tile + "\\b"), renamed);
    const double start = now();
    writeFile(workspace.request().file, text.toStdString(), Durability::Unsynced);
    const double views = waitUntil([&] { return workspace.build()->bufferNames.contains(renamed.toStdString()); });
    ensure(workspace.build()->cuda != nullptr, "the saved kernel compiles");
    fmt::print("{{\"views\": {}}}\n", views - start);
    if (verifies) {
        window.runs().verify();
        const double end = waitUntil([&] { return !window.runs().isRunning(); });
        const auto& verdict = window.runs().outcome().verdict;
        ensure(verdict && verdict->passed && verdict->complete, "the saved kernel passes");
        fmt::print("{{\"{} verdict\": {}}}\n", nameOf(verdict->device), end - start);
    }
}

int run(const QStringList& arguments) {
    setUpApplication();
    MainWindow window;
    Workspace& workspace = window.workspace();
    window.show();
    window.open({.file = arguments.at(1).toStdString()});
    waitUntil([&] { return workspace.build() || workspace.jobs().isIdle(); });
    ensure(workspace.build() && workspace.build()->cuda, "the file has a kernel that compiles");
    workspace.selection().step(1);
    fmt::print("{{\"first diff at\": {}}}\n", waitUntil([] { return true; }));

    const std::vector<Tile>& tiles = workspace.build()->tiles;
    const QString original = workspace.document().text();
    const auto named = std::ranges::find_if(
        tiles, [&](const Tile& tile) { return original.contains(QString::fromStdString(tile.name + " = ")); });
    ensure(named != tiles.end(), "the file names a tile");
    const QString tile = QString::fromStdString(named->name);
    for (int number = 0; number < arguments.at(2).toInt(); ++number) {
        pause(workspace, number == 0 ? firstPauseMs : pauseMs);
        save(window, original, tile, number, arguments.value(3) == "verify");
    }
    return 0;
}

}  // namespace
}  // namespace tilescope::gui

int main(int count, char** words) {
    if (count < 3) {
        fmt::print(stderr, "usage: bench_saving FILE SAVES [verify]\n");
        return 2;
    }
    const tilescope::gui::Offscreen offscreen;
    const QApplication application(count, words);
    return tilescope::gui::run(QApplication::arguments());
}
