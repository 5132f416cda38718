#include "app/session/process/worker.h"

#include <sys/resource.h>

#include <mutex>

#include "app/session/environment.h"
#include "app/session/process/child.h"

namespace tilescope {
namespace {

std::map<std::string_view, WorkerTask::Body>& taskBodies() {
    static std::map<std::string_view, WorkerTask::Body> bodies;
    return bodies;
}

/// Keeps workers between tasks, since a new one has to create its GPU context and compile again.
class IdleWorkers {
public:
    std::unique_ptr<Child> take() {
        const std::scoped_lock lock(m_mutex);
        if (m_workers.empty()) {
            return std::make_unique<Child>(Command{{programFolder() / "tilescope", "worker"}});
        }
        std::unique_ptr<Child> worker = std::move(m_workers.back());
        m_workers.pop_back();
        return worker;
    }

    void put(std::unique_ptr<Child> worker) {
        const std::scoped_lock lock(m_mutex);
        m_workers.push_back(std::move(worker));
    }

private:
    std::mutex m_mutex;
    std::vector<std::unique_ptr<Child>> m_workers;
};

Message answer(const Message& request, Caller& caller) {
    try {
        return taskBodies().at(request.body.at("task").get<std::string>())(request, caller);
    } catch (const CompileError& error) {
        return {{{"error", error.diagnostic()}}};
    } catch (const std::exception& error) {
        return {{{"error", Diagnostic{.kind = "internal", .message = error.what()}}}};
    }
}

}  // namespace

void Caller::reportProgress(double fraction) {
    const auto now = std::chrono::steady_clock::now();
    auto last = m_lastReport.load();
    if (now - last > std::chrono::milliseconds(50) && m_lastReport.compare_exchange_strong(last, now)) {
        m_channel.send({{{"progress", fraction}}});
    }
}

void Caller::sendEvent(Json event) {
    m_channel.send({{{"event", std::move(event)}}});
}

WorkerTask::WorkerTask(std::string_view name, Body body) : m_name(name) {
    taskBodies().emplace(name, body);
}

Message WorkerTask::operator()(Message request, const std::string& stage, const Job& job,
                               const EventHandler& onEvent) const {
    static IdleWorkers idle;
    job.report(stage);
    std::unique_ptr<Child> worker = idle.take();
    request.body["task"] = m_name;
    worker->send(request);
    while (std::optional<Message> message = worker->receive(job.stop)) {
        const Json& body = message->body;
        if (body.contains("progress")) {
            job.report(stage, body["progress"]);
        } else if (body.contains("event")) {
            onEvent(body["event"]);
        } else if (body.contains("error")) {
            throw CompileError(body["error"].get<Diagnostic>());  // and the worker goes: its GPU context may be spoilt
        } else {
            idle.put(std::move(worker));
            return std::move(*message);
        }
    }
    if (job.stop.stop_requested()) {
        throw Cancelled{};
    }
    fail("crash", {}, "the process that ran the kernel {}", worker->describeEnd());
}

int serveAsWorker() {
    const rlimit noCoreFile{0, 0};
    setrlimit(RLIMIT_CORE, &noCoreFile);
    Channel& channel = connectToParent();
    Caller caller(channel);
    while (const std::optional<Message> request = channel.receive()) {
        const Message result = answer(*request, caller);
        std::fflush(stdout);  // what the kernel printed
        channel.send(result);
    }
    return 0;
}

}  // namespace tilescope
