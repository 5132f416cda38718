#include "app/session/process/warm_python.h"

#include <csignal>
#include <deque>

#include "app/session/process/python.h"
#include "core/launch/gpu.h"

namespace tilescope {
namespace {

void printToStandardError(std::string_view text) {
    std::fwrite(text.data(), 1, text.size(), stderr);
}

/// Each fork gets its own settings, so they are no part of what the warm Python was started for.
Command withoutSettings(Command command) {
    command.variables.erase(settingsVariable);
    return command;
}

class Server : public std::enable_shared_from_this<Server> {
public:
    Server(const Command& command, const Json& imports)
        : m_command(withoutSettings(command)), m_process(serving(m_command, imports), [](std::string_view) {}) {}

    bool suits(const Command& command) const { return withoutSettings(command) == m_command && findGpu() == m_gpu; }

    /// Does not wait: the fork's messages come once the imports are done. It keeps the server alive.
    std::unique_ptr<Child> fork(const Command& command) {
        const auto start = [&](int channel, int output) -> Child::Ender {
            const int id = ++m_forks;
            m_process.send({.body = {{"fork", id}, {"variables", command.variables}}, .sockets = {channel, output}});
            return [self = shared_from_this(), id](bool wantsStatus) { return self->end(id, wantsStatus); };
        };
        return std::make_unique<Child>(start, printToStandardError);
    }

private:
    static Command serving(Command command, const Json& imports) {
        command.words.back() = taskText({{"task", "serve"}, {"imports", imports}});
        return command;
    }

    int end(int id, bool wantsStatus) {
        std::unique_lock lock(m_asking, std::defer_lock);
        if (wantsStatus) {
            lock.lock();
        }
        m_process.send({{{"end", id}, {"wants_status", wantsStatus}}});
        const std::optional<Message> answer = wantsStatus ? m_process.receive() : std::nullopt;
        return answer ? answer->body.at("status").get<int>() : SIGKILL;
    }

    Command m_command;
    const Gpu* m_gpu = findGpu();
    Child m_process;
    int m_forks = 0;
    std::mutex m_asking;
};

struct Warmth {
    std::mutex mutex;
    bool wanted = false;
    bool hasExecuted = false;
    Json imports = Json::object();
    std::shared_ptr<Server> server;
    Command sparesCommand;
    std::deque<std::unique_ptr<Child>> spares;

    void drop() {
        spares.clear();
        server = nullptr;
    }

    void forkSpares(const Command& command, std::size_t count) {
        if (std::exchange(sparesCommand, command) != command) {
            spares.clear();
        }
        while (spares.size() < count) {
            spares.push_back(server->fork(command));
        }
    }
};

Warmth& warmth() {
    static Warmth state;
    return state;
}

}  // namespace

void keepPythonWarm() {
    const std::scoped_lock lock(warmth().mutex);
    warmth().wanted = true;
}

void warmUpPython(const Command& command, const Json& imports, bool executed) {
    Warmth& state = warmth();
    const std::scoped_lock lock(state.mutex);
    if (!state.wanted) {
        return;
    }
    const Json before = state.imports;
    state.imports.update(imports);
    if (!state.server || !state.server->suits(command) || state.imports != before) {
        state.drop();
        state.server = std::make_shared<Server>(command, state.imports);
    }
    // A fork needs a while to open the GPU, and then holds memory there. So only someone who has asked for a verdict
    // gets a second, for the one that may follow the views of the next save at once.
    state.hasExecuted = state.hasExecuted || executed;
    state.forkSpares(command, state.hasExecuted && findGpu() ? 2 : 1);
}

std::unique_ptr<Child> takeWarmPython(const Command& command, Child::OutputHandler onOutput) {
    Warmth& state = warmth();
    const std::scoped_lock lock(state.mutex);
    if (!state.server || !state.server->suits(command)) {
        return nullptr;
    }
    state.forkSpares(command, 1);
    std::unique_ptr<Child> spare = std::move(state.spares.front());
    state.spares.pop_front();
    if (onOutput) {
        spare->redirectOutput(std::move(onOutput));
    }
    return spare;
}

void dropWarmPython() {
    const std::scoped_lock lock(warmth().mutex);
    warmth().drop();
}

}  // namespace tilescope
