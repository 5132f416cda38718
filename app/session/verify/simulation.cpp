#include "app/session/verify/simulation.h"

#include <algorithm>
#include <list>
#include <numeric>
#include <set>

#include "app/session/process/deadline.h"
#include "app/session/process/worker.h"
#include "core/ir/text.h"
#include "core/ir/visit.h"

namespace tilescope {
namespace {

constexpr std::int64_t firstBatch = 4;
constexpr std::size_t cachedSimulators = 32;
constexpr double shareForSample = 0.25;
constexpr double hardLimitFactor = 3;
constexpr double leastHardLimitSeconds = 5;

/// Such a kernel hangs unless all its blocks run.
bool blocksWaitForOneAnother(const Kernel& kernel) {
    const auto isAtomic = [](const Stmt& stmt) { return isCall(stmt, Op::Atomic); };
    return anyStmt(kernel.body, [&](const Stmt& stmt) {
        return isCall(stmt, Op::SyncGrid) || (stmt->kind == StmtKind::While && anyStmt(stmt->body, isAtomic));
    });
}

class SampledSimulation {
public:
    SampledSimulation(const Module& module, const Simulator& simulator, std::vector<Argument> arguments,
                      const SimulationRequest& request, Caller& caller)
        : m_simulator(simulator),
          m_arguments(std::move(arguments)),
          m_request(request),
          m_caller(caller),
          m_deadline(std::max(hardLimitFactor * request.budgetSeconds, leastHardLimitSeconds)),
          m_grid(bindCall(module, m_arguments, simulatedSmCount).grids.at(0)),
          m_indivisible(blocksWaitForOneAnother(module.kernels.at(0))) {
        m_run.blockCount = m_grid[0] * m_grid[1] * m_grid[2];
    }

    SimulatedRun run() {
        if (m_request.blocks) {
            runBlocks(*m_request.blocks);
        } else if (m_indivisible) {
            runRest();
        } else {
            runWithinBudget();
        }
        if (m_stopped) {
            m_run.sample.emplace();
        } else if (!m_ranAll && std::ssize(m_done) < m_run.blockCount) {
            m_run.sample.emplace(m_done.begin(), m_done.end());
        }
        m_run.seconds = m_deadline.elapsed();
        return m_run;
    }

private:
    void runWithinBudget() {
        BlockSampler sampler(m_grid);
        std::int64_t batch = firstBatch;
        while (batch > 0 && !m_stopped && std::ssize(m_done) < m_run.blockCount) {
            runBlocks(sampler.take(batch));
            const double perBlock = m_deadline.elapsed() / static_cast<double>(m_done.size());
            if (!m_stopped && perBlock * static_cast<double>(m_run.blockCount) <= m_request.budgetSeconds) {
                runRest();
                return;
            }
            const double left = shareForSample * m_request.budgetSeconds - m_deadline.elapsed();
            batch = std::min(static_cast<std::int64_t>(left / perBlock), 3 * std::ssize(m_done));
        }
    }

    void runBlocks(const std::vector<BlockIndex>& blocks) {
        const std::set<BlockIndex> chosen(blocks.begin(), blocks.end());
        runWhere([&](const BlockIndex& block) { return chosen.contains(block); }, false);
        m_done.insert(blocks.begin(), blocks.end());
    }

    void runRest() {
        if (std::ssize(m_done) < m_run.blockCount) {
            runWhere([&](const BlockIndex& block) { return !m_done.contains(block); }, true);
        }
        m_ranAll = true;
    }

    void runWhere(const std::function<bool(const BlockIndex&)>& chosen, bool reportsProgress) {
        SimulationOptions options{.seed = m_request.seed, .stop = m_deadline.token()};
        options.blockFilter = [&](std::size_t, const BlockIndex& block) { return chosen(block); };
        options.progress = [&](std::int64_t done, std::int64_t count) {
            m_caller.reportProgress(reportsProgress ? static_cast<double>(done) / static_cast<double>(count) : -1);
        };
        SimulationResult result = m_simulator.run(m_arguments, options);
        m_stopped = m_deadline.expired() || !result.findings.empty();
        m_run.findings = std::move(result.findings);
    }

    const Simulator& m_simulator;
    std::vector<Argument> m_arguments;
    const SimulationRequest& m_request;
    Caller& m_caller;
    Deadline m_deadline;  // starts after the simulator has compiled
    BlockIndex m_grid;
    bool m_indivisible;
    std::set<BlockIndex> m_done;
    bool m_ranAll = false;
    bool m_stopped = false;
    SimulatedRun m_run;
};

Json blocksAsJson(const std::optional<std::vector<BlockIndex>>& blocks) {
    return blocks ? Json(*blocks) : Json();
}

std::optional<std::vector<BlockIndex>> blocksOf(const Json& json) {
    return json.is_null() ? std::nullopt : std::optional(json.get<std::vector<BlockIndex>>());
}

Message simulate(const Message& message, Caller& caller) {
    const Json& body = message.body;
    const SimulationRequest request{body.at("seed"), body.at("budget"), blocksOf(body.at("blocks"))};
    const std::string text = body.at("module");
    const SimulatedRun run = SampledSimulation(parseModule(text), cachedSimulator(text, Instrumentation::None),
                                               refsOf(message.argumentsAt(body.at("arguments"))), request, caller)
                                 .run();
    return {{{"findings", run.findings},
             {"block_count", run.blockCount},
             {"sample", blocksAsJson(run.sample)},
             {"seconds", run.seconds}}};
}

const WorkerTask simulateTask("simulate", simulate);

}  // namespace

SimulatedRun simulateInWorker(const Module& module, const HostArguments& arguments, const SimulationRequest& request,
                              const std::string& stage, const Job& job) {
    Message message;
    message.body = {{"module", printModule(module)},
                    {"arguments", message.attach(arguments)},
                    {"seed", request.seed},
                    {"budget", request.budgetSeconds},
                    {"blocks", blocksAsJson(request.blocks)}};
    const Json answer = simulateTask(std::move(message), stage, job).body;
    return {answer.at("findings"), answer.at("block_count"), blocksOf(answer.at("sample")), answer.at("seconds")};
}

const Simulator& cachedSimulator(const std::string& moduleText, Instrumentation instrumentation) {
    struct Entry {
        std::pair<std::string, Instrumentation> key;
        std::unique_ptr<Simulator> simulator;
    };
    static auto& entries = *new std::list<Entry>;  // the latest first; LLVM is not torn down at exit
    const std::pair key{moduleText, instrumentation};
    if (const auto found = std::ranges::find(entries, key, &Entry::key); found != entries.end()) {
        entries.splice(entries.begin(), entries, found);
    } else {
        entries.push_front({key, std::make_unique<Simulator>(parseModule(moduleText), instrumentation)});
        entries.resize(std::min(entries.size(), cachedSimulators));
    }
    return *entries.front().simulator;
}

BlockSampler::BlockSampler(const BlockIndex& grid) : m_grid(grid), m_count(grid[0] * grid[1] * grid[2]) {
    // Opposite corners come in pairs, so that even two blocks meet every edge.
    for (const int corner : {0, 7, 1, 6, 2, 5, 3, 4}) {
        BlockIndex block{};
        for (std::size_t axis = 0; axis < block.size(); ++axis) {
            block[axis] = (corner >> axis & 1) * (grid[axis] - 1);
        }
        if (m_count > 0 && std::ranges::find(m_corners, block) == m_corners.end()) {
            m_corners.push_back(block);
        }
    }
    // Steps of the golden ratio cover a circle most evenly, and a step coprime to its length reaches every place.
    m_step = static_cast<std::int64_t>(0.618 * static_cast<double>(m_count));
    while (m_count > 0 && std::gcd(m_step, m_count) != 1) {
        ++m_step;
    }
}

std::vector<BlockIndex> BlockSampler::take(std::int64_t count) {
    std::vector<BlockIndex> blocks;
    while (std::ssize(blocks) < count && m_cornersTaken < m_corners.size()) {
        blocks.push_back(m_corners[m_cornersTaken++]);
    }
    for (; std::ssize(blocks) < count && m_visited < m_count; ++m_visited) {
        m_position = (m_position + m_step) % m_count;
        const BlockIndex block{m_position % m_grid[0], m_position / m_grid[0] % m_grid[1],
                               m_position / m_grid[0] / m_grid[1]};
        if (std::ranges::find(m_corners, block) == m_corners.end()) {
            blocks.push_back(block);
        }
    }
    return blocks;
}

}  // namespace tilescope
