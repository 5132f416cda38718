#include "app/cli/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

namespace tilescope {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto quietTime = 500ms;  // a quick command shows nothing
constexpr auto refreshTime = 100ms;

const Clock::time_point commandStart = Clock::now();

bool onTerminal() {
    const char* kind = std::getenv("TERM");
    return isatty(STDERR_FILENO) != 0 && !(kind && std::string_view(kind) == "dumb");
}

/// A thread draws it, so that the seconds go on while the command waits for a script or for NVRTC.
class ProgressLine {
public:
    void show(std::optional<Progress> progress) {
        const std::scoped_lock lock(m_mutex);
        m_progress = std::move(progress);
        if (!m_progress) {
            erase();
        } else if (!m_drawer.joinable()) {
            m_drawer = std::jthread([this](const std::stop_token& stop) { drawUntil(stop); });
        }
    }

    void printAbove(std::string_view text) {
        const std::scoped_lock lock(m_mutex);
        erase();
        fmt::print(stderr, "{}", text);
        m_lineIsTaken = !text.ends_with('\n');
    }

private:
    void erase() {
        if (std::exchange(m_drawn, false)) {
            std::fputs("\r\033[K", stderr);
        }
    }

    void drawUntil(const std::stop_token& stop) {
        std::unique_lock lock(m_mutex);
        std::condition_variable_any sleeper;
        while (!sleeper.wait_for(lock, stop, refreshTime, [&] { return stop.stop_requested(); })) {
            const std::chrono::duration<double> elapsed = Clock::now() - commandStart;
            if (m_progress && !m_lineIsTaken && elapsed >= quietTime) {
                const double fraction = m_progress->fraction;
                const std::string share = fraction < 0 ? "" : fmt::format(" {:.0f}%", 100 * fraction);
                const std::string line =
                    fmt::format("\r{}...{} ({:.0f} s)\033[K", m_progress->stage, share, elapsed.count());
                std::fputs(line.c_str(), stderr);
                m_drawn = true;
            }
        }
    }

    std::mutex m_mutex;
    std::optional<Progress> m_progress;
    bool m_drawn = false;
    bool m_lineIsTaken = false;  // by output that has not ended its line
    std::jthread m_drawer;
};

ProgressLine& progressLine() {
    static ProgressLine line;
    return line;
}

}  // namespace

Job terminalJob() {
    if (!onTerminal()) {
        return {};
    }
    const std::shared_ptr<ProgressLine> line(&progressLine(), [](ProgressLine* ended) { ended->show({}); });
    return {.onProgress = [line](const Progress& progress) { line->show(progress); }};
}

void clearProgress() {
    progressLine().show({});
}

std::function<void(std::string_view)> outputAboveProgress() {
    if (!onTerminal()) {
        return {};
    }
    return [](std::string_view text) { progressLine().printAbove(text); };
}

}  // namespace tilescope
