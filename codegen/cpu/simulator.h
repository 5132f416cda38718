#pragma once

// Runs any snapshot on the CPU.

#include <functional>
#include <stop_token>

#include "core/ir/diagnostic.h"
#include "core/launch/arguments.h"

namespace tilescope {

/// What SmCount gives on the simulator: few, so that small tests make persistent blocks take several tiles.
constexpr int simulatedSmCount = 4;

struct SimulationOptions {
    std::uint64_t seed = 0;
    std::stop_token stop;
    std::function<void(std::int64_t blocksDone, std::int64_t blockCount)> progress;  // from any thread

    /// If set, only blocks for which this is true run.
    std::function<bool(std::size_t kernel, const std::array<std::int64_t, 3>& block)> blockFilter;
};

struct SimulationResult {
    std::vector<Diagnostic> findings;  // a deadlock, a failed assert, an access outside all memory
    bool complete = true;              // every block ran to its end
};

class Simulator {
public:
    /// Compiles `module` for this CPU. Throws a CompileError.
    explicit Simulator(const Module& module);
    Simulator(const Simulator&) = delete;
    Simulator& operator=(const Simulator&) = delete;
    ~Simulator();

    /// Runs the launch plan on host memory.
    SimulationResult run(const std::vector<Argument>& arguments, const SimulationOptions& options = {}) const;

private:
    struct Program;
    std::unique_ptr<Program> m_program;
};

}  // namespace tilescope
