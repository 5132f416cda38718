#pragma once

// One launch of a kernel: what its blocks share, and how they are spread over the cores.

#include <array>
#include <condition_variable>
#include <stop_token>

#include "core/machine/findings.h"
#include "core/machine/isa/tma.h"
#include "core/machine/observer.h"

namespace tilescope::machine {

class ThreadBlock;
using BlockIndex = std::array<std::int64_t, 3>;
using Observers = std::vector<std::unique_ptr<Observer>>;

inline std::int64_t linearIndex(const BlockIndex& grid, const BlockIndex& block) {
    return block[0] + grid[0] * (block[1] + grid[1] * block[2]);
}

/// Lets blocks that run in parallel use contended memory in the order in which they started,
/// which makes a run repeatable and needs no lock.
class Turns {
public:
    void waitFor(std::int64_t rank);
    void finish(std::int64_t rank);

private:
    std::mutex m_mutex;
    std::condition_variable m_changed;
    std::int64_t m_firstUnfinished = 0;
    std::set<std::int64_t> m_finishedEarly;
};

struct BoundMap {
    std::size_t param = 0;
    isa::TiledTensor tensor;
};

struct Launch {
    const Program& program;
    Findings& findings;
    BlockIndex grid{};
    std::vector<std::int64_t> values;  // see Entry
    std::vector<Memory> params;        // with no data where the parameter is a scalar
    std::vector<BoundMap> tensorMaps;
    int smCount = 1;

    std::uint64_t seed = 0;  // picks the order in which warps run; 0 is their natural order
    std::int64_t loopBudget = 0;
    bool sequential = false;  // blocks run on the calling thread
    std::stop_token stop;
    std::function<bool(const BlockIndex&)> filter;
    std::function<void()> blockDone;
    std::function<void(std::string_view)> print;
    std::function<Observers(ThreadBlock&)> makeObservers;
    std::function<void()> gridSynced;

    std::function<BlockIndex(std::int64_t rank)> blockOfRank;  // while it runs
    Turns turns;
    Signal gridBarrier;
    std::int64_t gridArrivals = 0;
    std::int64_t spins = 0;  // iterations of polling loops since a block ended, where blocks wait for each other

    std::int64_t blockCount() const { return grid[0] * grid[1] * grid[2]; }
};

/// False if a block failed or someone asked to stop.
/// A checked launch starts with the corners of the grid, where ragged tiles go wrong.
bool runGrid(Launch& launch);

}  // namespace tilescope::machine
