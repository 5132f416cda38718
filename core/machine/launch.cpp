#include "core/machine/launch.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <list>

#include "core/machine/thread_block.h"

namespace tilescope::machine {
namespace {

/// More than any GPU keeps resident.
constexpr std::size_t maxResidentBlocks = 8192;

struct Ticket {
    std::int64_t rank;
    BlockIndex index;
};

/// Hands out the blocks of a grid.
class BlockOrder {
public:
    explicit BlockOrder(const Launch& launch) : m_launch(launch) {
        if (!launch.program.checked || launch.program.blocksCommunicate) {
            return;
        }
        const auto [x, y, z] = launch.grid;
        for (int corner = 0; corner < 8; ++corner) {
            const std::int64_t linear = linearIndex(
                launch.grid, {(corner & 1) * (x - 1), (corner >> 1 & 1) * (y - 1), (corner >> 2) * (z - 1)});
            if (!isCorner(linear)) {
                m_corners.push_back(linear);
            }
        }
    }

    std::optional<Ticket> next() {
        const std::scoped_lock lock(m_mutex);
        while (m_position < std::ssize(m_corners) + m_launch.blockCount()) {
            const std::int64_t ordinary = m_position - std::ssize(m_corners);
            const std::int64_t linear = ordinary < 0 ? m_corners[m_position] : ordinary;
            ++m_position;
            if (ordinary >= 0 && isCorner(linear)) {
                continue;
            }
            const BlockIndex index = unflatten(linear);
            // Blocks that wait for each other cannot be left out.
            if (!m_launch.filter || m_launch.program.blocksCommunicate || m_launch.filter(index)) {
                m_started.push_back(linear);
                return Ticket{std::ssize(m_started) - 1, index};
            }
        }
        return std::nullopt;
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
    bool isCorner(std::int64_t linear) const { return std::ranges::find(m_corners, linear) != m_corners.end(); }

    const Launch& m_launch;
    std::mutex m_mutex;
    std::vector<std::int64_t> m_corners;
    std::int64_t m_position = 0;
    std::vector<std::int64_t> m_started;
};

void runIndependentBlocks(Launch& launch, BlockOrder& order, std::atomic<bool>& failed) {
    ThreadBlock block(launch);
    while (!failed) {
        const std::optional<Ticket> ticket = order.next();
        if (!ticket) {
            return;
        }
        try {
            block.start(ticket->rank, ticket->index);
            if (block.run() != ThreadBlock::State::Finished) {
                failed = true;
            }
        } catch (...) {
            failed = true;
            launch.turns.finish(ticket->rank);
            throw;
        }
        launch.turns.finish(ticket->rank);
    }
}

bool runInParallel(Launch& launch, BlockOrder& order) {
    const std::int64_t cores = launch.sequential ? 1 : std::thread::hardware_concurrency();
    std::atomic<bool> failed = false;
    const auto work = [&] { runIndependentBlocks(launch, order, failed); };
    std::vector<std::future<void>> helpers;
    while (std::ssize(helpers) + 1 < std::min(cores, launch.blockCount())) {
        helpers.push_back(std::async(std::launch::async, work));
    }
    work();
    for (std::future<void>& helper : helpers) {
        helper.get();
    }
    return !failed;
}

/// Starts another block only when those that are resident wait.
bool runTogether(Launch& launch, BlockOrder& order) {
    std::list<ThreadBlock> resident;
    std::list<ThreadBlock> spare;
    while (true) {
        const std::optional<Ticket> ticket = resident.size() < maxResidentBlocks ? order.next() : std::nullopt;
        if (ticket) {
            if (spare.empty()) {
                spare.emplace_back(launch);
            }
            resident.splice(resident.end(), spare, spare.begin());
            resident.back().start(ticket->rank, ticket->index);
        }
        if (resident.empty()) {
            return true;
        }
        bool progressed = ticket.has_value();
        for (auto next = resident.begin(); next != resident.end();) {
            const auto block = next++;
            const ThreadBlock::State state = block->run();
            if (state == ThreadBlock::State::Failed) {
                return false;
            }
            if (state == ThreadBlock::State::Finished) {
                spare.splice(spare.end(), resident, block);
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
