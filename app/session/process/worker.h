#pragma once

// The process in which kernels run: JIT code and GPU launches. A fault or a hang costs one worker.

#include <atomic>
#include <chrono>

#include "app/session/process/channel.h"

namespace tilescope {

/// Thrown through the session's own code when the job is stopped. Its public functions catch it.
struct Cancelled {};

/// In a child: the way back to the caller while a task runs. Any thread may use it.
class Caller {
public:
    explicit Caller(Channel& channel) : m_channel(channel) {}

    void reportProgress(double fraction);  // as often as is handy; only some are passed on
    void sendEvent(Json event);

private:
    Channel& m_channel;
    std::atomic<std::chrono::steady_clock::time_point> m_lastReport{};
};

/// Something that the worker can do. Define one at namespace scope, beside the function that asks for it.
class WorkerTask {
public:
    using Body = Message (*)(const Message& request, Caller& caller);
    using EventHandler = std::function<void(const Json&)>;

    WorkerTask(std::string_view name, Body body);

    /// Runs the body in an idle worker, or a new one. Its progress is reported under `stage`.
    /// Throws Cancelled, the body's CompileError, or one of kind "crash" if the worker dies.
    Message operator()(Message request, const std::string& stage, const Job& job,
                       const EventHandler& onEvent = {}) const;

private:
    std::string_view m_name;
};

/// The main loop of `tilescope worker`.
int serveAsWorker();

}  // namespace tilescope
