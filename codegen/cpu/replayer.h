#pragma once

#include "codegen/cpu/execution.h"
#include "core/machine/thread_block.h"

namespace tilescope::cpu {

/// Runs blocks of any kernel of a call again and again, each time from the memory that the kernel starts with.
class Replayer {
public:
    using Filter = std::function<bool(const machine::BlockIndex&)>;
    using Watcher = std::function<std::unique_ptr<machine::Observer>(machine::ThreadBlock&)>;

    Replayer(const Module& module, const std::vector<Argument>& arguments, SimulationOptions options);
    Replayer(const Replayer&) = delete;
    Replayer& operator=(const Replayer&) = delete;
    ~Replayer();

    /// Runs the chosen blocks in order. False if one failed or was ended by its observer.
    bool replay(std::size_t kernel, const Filter& filter, const Watcher& watch);

    /// The blocks that must run for `block` to behave as it does in the whole grid.
    Filter blocksNeededBy(std::size_t kernel, const machine::BlockIndex& block) const;

    const CompiledModule& compiled() const { return m_compiled; }
    const Execution& execution() const { return m_execution; }
    const machine::BlockIndex& gridOf(std::size_t kernel) const { return m_execution.call().grids[kernel]; }
    bool stopRequested() const { return m_options.stop.stop_requested(); }

private:
    using Contents = std::vector<std::vector<std::byte>>;  // of each parameter that any kernel writes

    Contents save() const;
    void restore(const Contents& contents) const;

    SimulationOptions m_options;
    CompiledModule m_compiled;
    Execution m_execution;
    std::vector<Contents> m_before;  // each kernel, as far as they have been reached
};

}  // namespace tilescope::cpu
