// What each view of the window costs on whole kernels, at 1440x900 on Qt's offscreen platform:
//
//     bench_all_views [FILE...]
//
// With no FILE it takes flash attention on 4x16x4096x128, and one generated kernel at two sizes. A view is opened, and
// then the user steps through passes and picks lines and buffers. A frame is the CPU time that the UI thread spends on
// one of these. Last come rounds of editing, verifying and debugging, over which memory should not grow.
//
// The columns of memory are in MB. "own" is resident now, without tensors. "tensors" are all that the window holds,
// whether it or only the worker has touched them. "peak" is the window's highest resident size, "with all" the highest
// sum of the first two, and "worker" the highest resident size of a worker.

#include <sys/stat.h>

#include <QtWidgets>
#include <fstream>
#include <thread>

#include "app/gui/shell/screenshot.h"
#include "app/session/process/environment.h"
#include "core/system/files.h"

namespace tilescope::gui {
namespace {

constexpr int actionsOfEachKind = 12;
constexpr int editRounds = 6;
constexpr double simulatedSeconds = 2;  // a longer Verify runs on sampled blocks

double uiMilliseconds() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
}

/// A field of a process's status.
long megabytes(const std::string& field, const std::string& process = "self") {
    std::ifstream status("/proc/" + process + "/status");
    std::string word;
    while (status >> word && word != field + ":") {
    }
    long kilobytes = 0;
    status >> kilobytes;
    return kilobytes / 1024;
}

/// Tensors are the only memory that the window shares with its children.
long ownMegabytes() {
    return megabytes("VmRSS") - megabytes("RssShmem");
}

/// Each tensor is an open file that has no name, and its blocks are the pages that it has.
long tensorMegabytes() {
    constexpr long blocksPerMegabyte = 2048;
    long blocks = 0;
    for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fd")) {
        struct stat file{};
        const bool isTensor =
            stat(descriptor.path().c_str(), &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink == 0;
        blocks += isTensor ? file.st_blocks : 0;
    }
    return blocks / blocksPerMegabyte;
}

long workerPeakMegabytes() {
    long peak = 0;
    for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
        std::ifstream children(thread.path() / "children");
        for (std::string child; children >> child;) {
            std::string name;
            std::ifstream("/proc/" + child + "/comm") >> name;
            peak = std::max(peak, name == "tilescope" ? megabytes("VmHWM", child) : 0);
        }
    }
    return peak;
}

class MemoryWatch {
public:
    static std::string heading() { return columns("own", "tensors", "peak", "with all", "worker"); }

    std::string row() const {
        return columns(ownMegabytes(), tensorMegabytes(), megabytes("VmHWM"), m_peakWithAll.load(),
                       workerPeakMegabytes());
    }

private:
    static std::string columns(const auto&... values) { return (fmt::format("{:>10}", values) + ...); }

    std::atomic<long> m_peakWithAll = 0;
    std::jthread m_sampler{[this](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            m_peakWithAll = std::max(m_peakWithAll.load(), ownMegabytes() + tensorMegabytes());
            std::this_thread::sleep_for(std::chrono::milliseconds(20));
        }
    }};
};

/// A chain of layers, each a pipelined product and a softmax of its rows, with buffers of its own.
std::string layersKernel(int layers) {
    std::string text = fmt::format(R"(module(name="layers", arch="sm_90a", outputs=[2])
X = tensor(float16, (256, 256))
W = tensor(float16, ({0}, 256, 64))
Y = tensor(float16, ({0}, 256, 64))
@kernel(grid=(4, 1, 1), threads=128, implicit_ordering=1, implicit_guards=1)
def main(bx, by, bz, tid):
)",
                                   layers);
    for (int layer = 0; layer < layers; ++layer) {
        text += fmt::format(R"(    x{0} = shared(float16, (64, 32))
    w{0} = shared(float16, (32, 64))
    y{0} = fragment(float32, (64, 64))
    peak{0} = fragment(float32, (64,))
    fill(y{0}, 0.0)
    for k in pipelined(8, num_stages=2):
        copy(X[bx * 64:+64, k * 32:+32], x{0})
        copy(W[{0}, k * 32:+32, 0:+64], w{0})
        gemm(x{0}, w{0}, y{0}, False)
    reduce(y{0}, peak{0}, kind="max", dim=1)
    for i, j in parallel(64, 64):
        y{0}[i, j] = exp2(y{0}[i, j] - peak{0}[i])
    copy(y{0}, Y[{0}, bx * 64:+64, 0:+64])
)",
                            layer);
    }
    return text;
}

struct Cost {
    double untilShown = 0;  // milliseconds on the clock, with the work of other threads and processes
    double frame = 0;
};

Cost costOf(Workspace& workspace, const std::function<void()>& act) {
    QElapsedTimer timer;
    timer.start();
    const double before = uiMilliseconds();
    act();
    waitForJobs(workspace);
    return {static_cast<double>(timer.nsecsElapsed()) / 1e6, uiMilliseconds() - before};
}

void openView(MainWindow& window, const QString& view) {
    window.showView(view);
    if (view == "verify") {
        window.runs().verify();
    } else if (view == "debug") {
        while (!window.debugging().breaks().empty()) {
            window.debugging().toggleBreak(Origin(window.debugging().breaks().front().place));
        }
        window.debugging().toggleBreak({window.workspace().build()->steps.front().after->origins.back().span});
        window.debugging().run(DebugCommand::Continue);
    }
}

/// The frames of each kind of action, spread over the whole kernel.
void useView(Workspace& workspace) {
    const Build& build = *workspace.build();
    Selection& selection = workspace.selection();
    const std::vector<Origin>& origins = build.steps.front().after->origins;
    const auto report = [&](std::size_t choices, const std::function<void(std::size_t)>& act) {
        std::vector<double> frames;
        for (int i = 0; i < actionsOfEachKind && choices > 0; ++i) {
            frames.push_back(
                costOf(workspace, [&] { act(choices * (actionsOfEachKind - 1 - i) / actionsOfEachKind); }).frame);
        }
        std::ranges::sort(frames);
        fmt::print("{:>16}",
                   frames.empty() ? "" : fmt::format("{:.1f} ({:.1f})", frames[frames.size() / 2], frames.back()));
    };
    report(origins.size(), [&](std::size_t line) { selection.select({.span = origins[line].span}); });
    report(build.tiles.size(), [&](std::size_t tile) { selection.select({.buffer = build.tiles[tile].name}); });
    report(build.steps.size(), [&](std::size_t step) { selection.setSnapshot(static_cast<int>(step)); });
}

/// A new first line moves every statement, so no cache knows the kernel.
void editAndRunAgain(MainWindow& window) {
    Workspace& workspace = window.workspace();
    workspace.document().edit("\n" + workspace.document().text());
    QEventLoop loop;
    QObject::connect(&workspace, &Workspace::buildChanged, &loop, &QEventLoop::quit);
    loop.exec();
    for (const QString view : {"timeline", "debug", "verify"}) {
        openView(window, view);
        waitForJobs(workspace);
    }
}

void timeFile(LoadRequest request) {
    const std::string name = request.file.filename();
    request.settings.budgetSeconds = simulatedSeconds;
    const MemoryWatch memory;
    MainWindow window;
    Workspace& workspace = window.workspace();
    window.show();
    const Cost opening = costOf(workspace, [&] { window.open(request); });
    if (!workspace.build() || !workspace.build()->cuda) {
        fmt::print("\n{} yields no kernel that compiles\n", name);
        return;
    }
    fmt::print("\n{}: {} lines of CUDA\n{:<10}{:>12}{:>10}{:>16}{:>16}{:>16}{}\n", name,
               workspace.build()->cuda->lines.size(), "ms", "until shown", "UI thread", "pick a line", "pick a buffer",
               "step a pass", MemoryWatch::heading());
    fmt::print("{:<10}{:12.0f}{:10.1f}\n", "the file", opening.untilShown, opening.frame);
    for (const QString view : {"passes", "cuda", "layout", "banks", "memory", "graph", "timeline", "verify", "debug"}) {
        const Cost cost = costOf(workspace, [&] { openView(window, view); });
        fmt::print("{:<10}{:12.0f}{:10.1f}", view.toStdString(), cost.untilShown, cost.frame);
        useView(workspace);
        fmt::print("{}\n", memory.row());
    }
    for (int round = 1; round <= editRounds; ++round) {
        editAndRunAgain(window);
        fmt::print("{:<80}{}\n", fmt::format("edit {}", round), memory.row());
    }
}

void timeOwnKernels() {
    timeFile({.file = samplesFolder() / "flash_attention.py",
              .arguments = {{"batch", "4"},
                            {"heads", "16"},
                            {"length", "4096"},
                            {"dim", "128"},
                            {"block_Q", "128"},
                            {"block_KV", "128"},
                            {"threads", "256"}}});
    const QTemporaryDir folder;
    for (const int layers : {3, 30}) {
        const std::string file = folder.filePath(QString("%1_layers.tile").arg(layers)).toStdString();
        writeFile(file, layersKernel(layers));
        timeFile({.file = file});
    }
}

}  // namespace
}  // namespace tilescope::gui

int main(int argc, char** argv) {
    using namespace tilescope::gui;
    const Offscreen offscreen;
    const QApplication application(argc, argv);
    setUpApplication();
    if (argc == 1) {
        timeOwnKernels();
    }
    for (const char* file : std::span(argv + 1, argc - 1)) {
        timeFile({.file = file});
    }
}
