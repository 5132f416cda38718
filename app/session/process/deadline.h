#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <thread>

namespace tilescope {

/// A stop token that fires by itself after a time, and a clock that started with it.
class Deadline {
public:
    explicit Deadline(double seconds)
        : m_timer([this, seconds](const std::stop_token& cancelled) {
              std::mutex mutex;
              std::unique_lock lock(mutex);
              std::condition_variable_any().wait_for(lock, cancelled,
                                                     std::chrono::duration<double>(std::min(seconds, longestSeconds)),
                                                     [] { return false; });
              expire();
          }) {}

    std::stop_token token() const { return m_source.get_token(); }
    bool expired() const { return m_source.stop_requested(); }
    void expire() { m_source.request_stop(); }
    double elapsed() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - m_start).count(); }

private:
    static constexpr double longestSeconds = 1e9;  // the clock's nanoseconds overflow at nine times this

    std::chrono::steady_clock::time_point m_start = std::chrono::steady_clock::now();
    std::stop_source m_source;
    std::jthread m_timer;
};

}  // namespace tilescope
