#include "app/session/process/worker.h"

#include <sys/resource.h>

#include <mutex>

#include "app/session/process/child.h"
#include "app/session/process/environment.h"
#include "core/launch/gpu.h"

namespace tilescope {
namespace {

std::map<std::string_view, WorkerTask::Body>& taskBodies() {
    static std::map<std::string_view, WorkerTask::Body> bodies;
    return bodies;
}

/// Keeps workers between tasks, since a new one has to create its GPU context and compile again.
class IdleWorkers {
public:
    struct Worker {
        int gpu = 0;  // the one that was chosen at its start, and that it sees first
        std::unique_ptr<Child> process;
    };

    Worker take() {
        const std::scoped_lock lock(m_mutex);
        const int gpu = chosenGpu();
        std::erase_if(m_workers, [&](const Worker& idle) { return idle.gpu != gpu || idle.process->hasEnded(); });
        if (m_workers.empty()) {
            return {gpu, std::make_unique<Child>(Command{{programFolder() / "tilescope", "worker"}})};
        }
        Worker worker = std::move(m_workers.back());
        m_workers.pop_back();
        return worker;
    }

    void put(Worker worker) {
        const std::scoped_lock lock(m_mutex);
        m_workers.push_back(std::move(worker));
    }

private:
    std::mutex m_mutex;
    std::vector<Worker> m_workers;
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
    IdleWorkers::Worker worker = idle.take();
    request.body["task"] = m_name;
    worker.process->send(request);
    while (std::optional<Message> message = worker.process->receive(job.stop)) {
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
    fail("crash", {}, "the process that ran the kernel {}", worker.process->describeEnd());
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
