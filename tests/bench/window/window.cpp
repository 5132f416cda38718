// The time from an action in the window to its painted frame, at 1440x900 on Qt's offscreen platform.

#include <benchmark/benchmark.h>

#include <QtWidgets>

#include "app/gui/shell/screenshot.h"
#include "app/gui/widgets/code_view.h"
#include "app/gui/widgets/grid_view.h"
#include "app/session/process/environment.h"
#include "core/ir/limits.h"
#include "tests/support/kernels.h"

namespace tilescope::gui {
namespace {

enum class Subject : std::uint8_t { FlashAttention, LargeTile, LongSnapshot };

/// Nearly as long as a kernel may be. The simplifier changes every line. It is all arithmetic, which NVRTC folds in
/// seconds.
std::string longKernel() {
    std::string text =
        "module(name=\"long\", arch=\"sm_90a\")\nA = tensor(int32, (100,))\n"
        "@kernel(grid=(1, 1, 1), threads=128, implicit_guards=1)\ndef main(bx, by, bz, tid):\n"
        "    total = local(int32, ())\n    total = A[tid]\n";
    for (int line = 1; line <= limits::statements - 100; ++line) {
        text += fmt::format("    total = total + (tid + {} * 128) // 128\n", line);
    }
    return text + "    A[tid] = total\n";
}

std::string largeTileKernel() {
    return printModule(
        moduleOf(TestGemm{.m = 1024, .n = 1024, .k = 1024, .tile = {256, 256, 32}, .stages = 2, .threads = 512}));
}

/// One window for the whole program, with the subject open and the view in front.
MainWindow& windowOn(Subject subject, const QString& view) {
    static const Offscreen offscreen;
    static const QTemporaryDir folder;
    static MainWindow* const window = [] {
        static int argc = 0;
        new QApplication(argc, nullptr);
        setUpApplication();
        return new MainWindow;
    }();
    static std::optional<Subject> opened;
    if (std::exchange(opened, subject) != subject) {
        std::filesystem::path path = samplesFolder() / "flash_attention.py";
        if (subject != Subject::FlashAttention) {
            QFile file(folder.filePath(QString::number(static_cast<int>(subject)) + ".tile"));
            ensure(file.open(QIODevice::WriteOnly), "the temporary folder can be written");
            file.write((subject == Subject::LargeTile ? largeTileKernel() : longKernel()).c_str());
            path = file.filesystemFileName();
        }
        window->show();
        window->open({.file = path});
    }
    window->showView(view);
    waitForJobs(window->workspace());
    ensure(window->workspace().build() && window->workspace().build()->cuda, "the kernel compiles");
    return *window;
}

/// The time columns are means, and `p99_ms` the frame that only one in a hundred is slower than.
void timeFrames(benchmark::State& state, MainWindow& window, const std::function<void(int frame)>& act) {
    std::vector<double> milliseconds;
    for ([[maybe_unused]] const auto iteration : state) {
        QElapsedTimer timer;
        timer.start();
        act(static_cast<int>(milliseconds.size()));
        waitForJobs(window.workspace());
        milliseconds.push_back(static_cast<double>(timer.nsecsElapsed()) / 1e6);
    }
    std::ranges::sort(milliseconds);
    state.counters["p99_ms"] = milliseconds[milliseconds.size() * 99 / 100];
}

void stepPass(benchmark::State& state, Subject subject) {
    MainWindow& window = windowOn(subject, "passes");
    Selection& selection = window.workspace().selection();
    int direction = 1;
    timeFrames(state, window, [&](int) {
        const int before = selection.snapshot();
        selection.step(direction);
        if (selection.snapshot() == before) {
            selection.step(direction = -direction);
        }
    });
}

void selectLine(benchmark::State& state, Subject subject) {
    MainWindow& window = windowOn(subject, "cuda");
    const std::vector<Origin>& origins = window.workspace().build()->steps.front().after->origins;
    timeFrames(state, window, [&](int frame) {
        window.workspace().selection().select({.span = origins[frame * 7919 % origins.size()].span});
    });
}

void scrollDiff(benchmark::State& state, Subject subject) {
    MainWindow& window = windowOn(subject, "passes");
    const std::vector<Code>& steps = window.workspace().build()->steps;
    const auto largest =
        std::ranges::max_element(steps, {}, [](const Code& code) { return code.diff ? code.diff->added : 0; });
    window.workspace().selection().setSnapshot(static_cast<int>(largest - steps.begin()));
    QScrollBar* bar = window.findChild<CodeView*>("diff")->verticalScrollBar();
    timeFrames(state, window, [&](int frame) { bar->setValue(frame * 7919 % (bar->maximum() + 1)); });
}

GridView& largestMap(MainWindow& window) {
    const auto size = [](const Tile& tile) { return tile.kind == TileKind::Fragment ? product(tile.shape) : 0; };
    window.workspace().selection().select(
        {.buffer = std::ranges::max(window.workspace().build()->tiles, {}, size).name});
    waitForJobs(window.workspace());
    return *window.findChild<GridView*>("logical");
}

void selectElement(benchmark::State& state, Subject subject) {
    MainWindow& window = windowOn(subject, "layout");
    GridView& map = largestMap(window);
    timeFrames(state, window,
               [&](int frame) { emit map.picked({frame * 37 % map.grid().rows, frame * 11 % map.grid().columns}); });
}

/// From the whole tile to labelled cells and back, moving all the while.
void panAndZoom(benchmark::State& state, Subject subject) {
    MainWindow& window = windowOn(subject, "layout");
    GridView& map = largestMap(window);
    timeFrames(state, window, [&](int frame) {
        map.zoom(frame % 40 < 20 ? 1.17 : 1 / 1.17, map.rect().center());
        map.pan({frame % 2 == 0 ? 9.0 : -9.0, 5});
    });
}

#define FRAME_BENCHMARK(action, subject)                 \
    BENCHMARK_CAPTURE(action, subject, Subject::subject) \
        ->Unit(benchmark::kMillisecond)                  \
        ->MeasureProcessCPUTime()                        \
        ->Iterations(200)

FRAME_BENCHMARK(stepPass, FlashAttention);
FRAME_BENCHMARK(selectLine, FlashAttention);
FRAME_BENCHMARK(scrollDiff, FlashAttention);
FRAME_BENCHMARK(selectElement, FlashAttention);
FRAME_BENCHMARK(panAndZoom, FlashAttention);
FRAME_BENCHMARK(stepPass, LargeTile);
FRAME_BENCHMARK(selectElement, LargeTile);
FRAME_BENCHMARK(panAndZoom, LargeTile);
FRAME_BENCHMARK(stepPass, LongSnapshot);
FRAME_BENCHMARK(selectLine, LongSnapshot);
FRAME_BENCHMARK(scrollDiff, LongSnapshot);

}  // namespace
}  // namespace tilescope::gui
