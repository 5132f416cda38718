#include "app/session/runtime/hang_watch.h"

#include <map>
#include <mutex>
#include <utility>

#include "app/session/process/deadline.h"
#include "app/session/runtime/script_process.h"

namespace tilescope {
namespace {

class HangWatch {
public:
    HangWatch() { std::thread(&HangWatch::run, this).detach(); }

    void note(const Gpu& gpu, Stream stream, const std::string& kernel) {
        const std::scoped_lock lock(m_mutex);
        m_streams[{&gpu, stream}] = {&kernel};
    }

private:
    struct LastCall {
        const std::string* kernel = nullptr;
        bool isRecent = true;
    };
    using Streams = std::map<std::pair<const Gpu*, Stream>, LastCall>;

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
            for (const auto& [place, call] : takeQuietStreams()) {
                follow(*place.first, place.second, *call.kernel);
            }
        }
    }

    /// The timer's thread speaks, because with a full queue any call of the driver may block.
    void follow(const Gpu& gpu, Stream stream, const std::string& kernel) const {
        const Deadline deadline(m_timeout);
        const std::stop_callback warn(deadline.token(), [&] {
            fmt::print(stderr,
                       "tilescope: after {:g} s the GPU has not finished the work up to the last call of '{}'. If it "
                       "hangs, `tilescope run --wait` stops at the call that does\n",
                       m_timeout, kernel);
        });
        waitAsBystander(gpu, stream);
    }

    double m_timeout = scriptProcess().settings.timeoutSeconds;
    std::mutex m_mutex;
    Streams m_streams;
};

}  // namespace

void watchForHang(const Gpu& gpu, Stream stream, const std::string& kernel) {
    static auto& watch = *new HangWatch;  // its thread runs until the process ends
    watch.note(gpu, stream, kernel);
}

}  // namespace tilescope
