#include "app/session/runtime/hang_watch.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "app/session/process/deadline.h"
#include "app/session/runtime/script_process.h"

namespace tilescope {
namespace {

using namespace std::chrono_literals;

constexpr double queueDepth = 1024;  // the driver lets the CPU get no more launches ahead
constexpr double slowdown = 2;       // that a call may have over its usual time

std::atomic<void (*)()> ending = nullptr;

[[noreturn]] void endAfterHang(const std::string& kernel, double seconds) {
    fmt::print(stderr,
               "tilescope: error: [gpu-hang] the work up to the last call of '{}' did not finish on the GPU within "
               "{:.3g} s (--timeout sets this limit). `tilescope run --wait` stops at the very call\n",
               kernel, seconds);
    if (ending) {
        std::thread(ending.load()).detach();
        std::this_thread::sleep_for(1s);  // it needs Python's lock, which a thread that waits for the GPU may hold
    }
    std::_Exit(1);
}

class HangWatch {
public:
    HangWatch() { std::thread(&HangWatch::run, this).detach(); }

    void note(const Gpu& gpu, Stream stream, const std::string& kernel, double usualSeconds) {
        const std::scoped_lock lock(m_mutex);
        Calls& calls = m_streams[{&gpu, stream}];
        calls = {&kernel, calls.totalSeconds + usualSeconds, std::max(calls.longestSeconds, usualSeconds)};
    }

private:
    struct Calls {
        const std::string* lastKernel = nullptr;
        double totalSeconds = 0;
        double longestSeconds = 0;
        bool isRecent = true;
    };
    using Streams = std::map<std::pair<const Gpu*, Stream>, Calls>;

    /// A stream that still takes calls is left alone, so that a benchmark measures nothing of ours.
    Streams takeQuietStreams() {
        const std::scoped_lock lock(m_mutex);
        Streams quiet;
        for (auto next = m_streams.begin(); next != m_streams.end();) {
            if (const auto entry = next++; !std::exchange(entry->second.isRecent, false)) {
                quiet.insert(m_streams.extract(entry));
            }
        }
        return quiet;
    }

    [[noreturn]] void run() {
        while (true) {
            std::this_thread::sleep_for(std::chrono::duration<double>(m_timeout / 10));
            for (const auto& [place, calls] : takeQuietStreams()) {
                follow(*place.first, place.second, calls);
            }
        }
    }

    /// The timer's thread acts, because with a full queue any call of the driver may block.
    void follow(const Gpu& gpu, Stream stream, const Calls& calls) const {
        const double limit = m_timeout + slowdown * std::min(calls.totalSeconds, queueDepth * calls.longestSeconds);
        const Deadline deadline(limit);
        const std::stop_callback end(deadline.token(), [&] { endAfterHang(*calls.lastKernel, limit); });
        waitAsBystander(gpu, stream);
    }

    double m_timeout = scriptProcess().settings.timeoutSeconds;
    std::mutex m_mutex;
    Streams m_streams;
};

}  // namespace

void watchForHang(const Gpu& gpu, Stream stream, const std::string& kernel, double usualSeconds) {
    static auto& watch = *new HangWatch;  // its thread runs until the process ends
    watch.note(gpu, stream, kernel, usualSeconds);
}

void setHangEnding(void (*endProcess)()) {
    ending = endProcess;
}

}  // namespace tilescope
