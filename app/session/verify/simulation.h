#pragma once

// Simulating one kernel in the worker: all of it, or the blocks that there is time for.

#include <array>

#include "app/session/settings.h"
#include "codegen/cpu/simulator.h"
#include "core/compare/host_tensor.h"
#include "core/ir/diagnostic.h"

namespace tilescope {

using BlockIndex = std::array<std::int64_t, 3>;

struct SimulationRequest {
    std::uint64_t seed = 0;
    double budgetSeconds = 0;
    std::optional<std::vector<BlockIndex>> blocks;  // just these
};

struct SimulatedRun {
    std::vector<Diagnostic> findings;
    std::int64_t blockCount = 0;
    std::optional<std::vector<BlockIndex>> sample;  // unless all blocks ran; empty if none could finish in time
    double seconds = 0;                             // without compiling

    bool ranNothing() const { return sample && sample->empty(); }
};

/// Runs `module`, which has one kernel, in place on `arguments`. If all its blocks would take longer than the budget,
/// a quarter of that is spent on a sample: the corners of the grid, then blocks from all over it.
SimulatedRun simulateInWorker(const Module& module, const HostArguments& arguments, const SimulationRequest& request,
                              const std::string& stage, const Job& job);

/// In the worker: the simulator for a module's text. The latest are kept, since each call of a kernel needs the same.
const Simulator& cachedSimulator(const std::string& moduleText, Instrumentation instrumentation);

/// The blocks of a grid, each once: first its corners, then the rest, spread evenly.
class BlockSampler {
public:
    explicit BlockSampler(const BlockIndex& grid);
    std::vector<BlockIndex> take(std::int64_t count);

private:
    BlockIndex m_grid;
    std::int64_t m_count;
    std::int64_t m_step = 1;
    std::int64_t m_position = 0;
    std::int64_t m_visited = 0;
    std::vector<BlockIndex> m_corners;
    std::size_t m_cornersTaken = 0;
};

}  // namespace tilescope
