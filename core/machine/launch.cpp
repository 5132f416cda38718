#include "core/machine/launch.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <thread>

#include "core/ir/module.h"
#include "core/machine/cluster.h"
#include "core/system/lists.h"
#include "core/system/parallel.h"

namespace tilescope::machine {
namespace {

/// More than any GPU keeps resident.
constexpr std::size_t maxResidentBlocks = 8192;

/// Hands out the blocks of a grid, those of a cluster together. The debugger follows one block, so it takes each alone.
class BlockOrder {
public:
    explicit BlockOrder(const Launch& launch)
        : m_launch(launch),
          m_clusterSize(launch.program.hasClusters && !launch.program.debugged ? blocksPerCluster : 1) {
        if (!launch.program.checked || launch.program.blocksCommunicate) {
            return;
        }
        const auto [x, y, z] = launch.grid;
        for (int corner = 0; corner < 8; ++corner) {
            const BlockIndex block{(corner & 1) * (x - 1), (corner >> 1 & 1) * (y - 1), (corner >> 2) * (z - 1)};
            addOnce(m_corners, linearIndex(launch.grid, block) / m_clusterSize);
        }
    }

    /// Empty when all have started.
    std::vector<Ticket> next() {
        const std::scoped_lock lock(m_mutex);
        std::vector<Ticket> tickets;
        while (tickets.empty() && m_position < std::ssize(m_corners) + m_launch.blockCount() / m_clusterSize) {
            const std::int64_t ordinary = m_position - std::ssize(m_corners);
            const std::int64_t cluster = ordinary < 0 ? m_corners[m_position] : ordinary;
            ++m_position;
            if (ordinary >= 0 && isCorner(cluster)) {
                continue;
            }
            for (std::int64_t linear = cluster * m_clusterSize; linear < (cluster + 1) * m_clusterSize; ++linear) {
                const BlockIndex index = unflatten(linear);
                // Blocks that wait for each other cannot be left out.
                if (!m_launch.filter || m_launch.program.blocksCommunicate || m_launch.filter(index)) {
                    tickets.push_back({std::ssize(m_started), index});
                    m_started.push_back(linear);
                }
            }
        }
        return tickets;
    }

    BlockIndex indexOf(std::int64_t rank) {
        const std::scoped_lock lock(m_mutex);
        return unflatten(m_started[rank]);
    }

private:
    BlockIndex unflatten(std::int64_t linear) const {
        const BlockIndex& grid = m_launch.grid;
        return {linear % grid[0], linear / grid[0] % grid[1], linear / grid[0] / grid[1]};
    }
    bool isCorner(std::int64_t cluster) const { return std::ranges::find(m_corners, cluster) != m_corners.end(); }

    const Launch& m_launch;
    int m_clusterSize;
    std::mutex m_mutex;
    std::vector<std::int64_t> m_corners;  // the clusters there
    std::int64_t m_position = 0;
    std::vector<std::int64_t> m_started;
};

bool runToEnd(Cluster& cluster) {
    ThreadBlock::State state = cluster.run();
    while (state == ThreadBlock::State::Yielded) {
        state = cluster.run();
    }
    if (state == ThreadBlock::State::Stalled) {
        cluster.failAsDeadlocked();
    }
    return state == ThreadBlock::State::Finished;
}

void runIndependentBlocks(Launch& launch, BlockOrder& order, std::atomic<bool>& failed) {
    Cluster cluster(launch);
    while (!failed) {
        const std::vector<Ticket> tickets = order.next();
        if (tickets.empty()) {
            return;
        }
        const auto endTurns = [&] {
            for (const Ticket& ticket : tickets) {
                launch.turns.finish(ticket.rank);
            }
        };
        try {
            cluster.start(tickets);
            if (!runToEnd(cluster)) {
                failed = true;
            }
        } catch (...) {
            failed = true;
            endTurns();
            throw;
        }
        endTurns();
    }
}

bool runInParallel(Launch& launch, BlockOrder& order) {
    const std::int64_t cores = launch.sequential ? 1 : std::thread::hardware_concurrency();
    std::atomic<bool> failed = false;
    forEachInParallel(std::clamp<std::int64_t>(cores, 1, launch.blockCount()),
                      [&](std::size_t) { runIndependentBlocks(launch, order, failed); });
    return !failed;
}

/// Starts another block only when those that are resident wait.
bool runTogether(Launch& launch, BlockOrder& order) {
    std::list<Cluster> resident;
    std::list<Cluster> spare;
    while (true) {
        const std::vector<Ticket> tickets = resident.size() < maxResidentBlocks ? order.next() : std::vector<Ticket>{};
        if (!tickets.empty()) {
            if (spare.empty()) {
                spare.emplace_back(launch);
            }
            resident.splice(resident.end(), spare, spare.begin());
            resident.back().start(tickets);
        }
        if (resident.empty()) {
            return true;
        }
        bool progressed = !tickets.empty();
        for (auto next = resident.begin(); next != resident.end();) {
            const auto cluster = next++;
            const ThreadBlock::State state = cluster->run();
            if (state == ThreadBlock::State::Failed) {
                return false;
            }
            if (state == ThreadBlock::State::Finished) {
                spare.splice(spare.end(), resident, cluster);
                launch.spins = 0;
            }
            progressed = progressed || state != ThreadBlock::State::Stalled;
        }
        if (!progressed) {
            resident.front().failAsDeadlocked();
            return false;
        }
    }
}

}  // namespace

void Turns::waitFor(std::int64_t rank) {
    std::unique_lock lock(m_mutex);
    m_changed.wait(lock, [&] { return m_firstUnfinished == rank; });
}

void Turns::finish(std::int64_t rank) {
    const std::scoped_lock lock(m_mutex);
    m_finishedEarly.insert(rank);
    while (m_finishedEarly.erase(m_firstUnfinished) != 0) {
        ++m_firstUnfinished;
    }
    m_changed.notify_all();
}

bool runGrid(Launch& launch) {
    if (std::ranges::min(launch.grid) <= 0) {
        return true;
    }
    BlockOrder order(launch);
    launch.blockOfRank = [&](std::int64_t rank) { return order.indexOf(rank); };
    return launch.program.blocksCommunicate ? runTogether(launch, order) : runInParallel(launch, order);
}

}  // namespace tilescope::machine
