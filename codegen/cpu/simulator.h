#pragma once

// Runs any snapshot on the CPU.

#include <functional>
#include <stop_token>

#include "core/ir/diagnostic.h"
#include "core/launch/arguments.h"

namespace tilescope {

/// What SmCount gives on the simulator: few, so that small tests make persistent blocks take several tiles.
constexpr int simulatedSmCount = 4;

/// What is compiled in besides the kernel.
enum class Instrumentation : std::uint8_t {
    None,
    Checks,  // races, indices by dimension, uninitialised values and divergent barriers
    Debug,   // what the Debugger needs
};

struct SimulationOptions {
    /// Picks the order in which warps run, and if odd makes TMA loads and tcgen05 finish early instead of late.
    /// Runs with one seed give the same bits, atomics included.
    std::uint64_t seed = 0;
    std::stop_token stop;
    std::function<void(std::int64_t blocksDone, std::int64_t blockCount)> progress;  // from any thread

    /// If set, only blocks for which this is true run, unless the kernel's blocks wait for each other.
    std::function<bool(std::size_t kernel, const std::array<std::int64_t, 3>& block)> blockFilter;

    /// Hears of each finding as soon as its block has ended; from any thread, but one at a time.
    std::function<void(const Diagnostic&)> onFinding;

    /// Takes what the kernel prints, which otherwise goes to standard output.
    std::function<void(std::string_view)> print;

    int smCount = simulatedSmCount;
    std::int64_t loopBudget = 1 << 20;  // iterations of one `while` loop, after which it counts as a deadlock
};

struct SimulationResult {
    std::vector<Diagnostic> findings;  // even unchecked: a deadlock, a failed assert, an access outside all memory
    bool complete = true;              // every block that the filter let through ran to its end
};

namespace cpu {
class CompiledModule;
}

class Simulator {
public:
    /// Compiles `module` for this CPU. Throws a CompileError.
    explicit Simulator(const Module& module, Instrumentation instrumentation = Instrumentation::None);
    Simulator(const Simulator&) = delete;
    Simulator& operator=(const Simulator&) = delete;
    ~Simulator();

    /// Runs the launch plan on host memory. A checked run takes the corners of each grid first, and takes scratch
    /// tensors and the module's [outputs] to be uninitialised.
    SimulationResult run(const std::vector<Argument>& arguments, const SimulationOptions& options = {}) const;

private:
    std::unique_ptr<cpu::CompiledModule> m_compiled;
};

}  // namespace tilescope
