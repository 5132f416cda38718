#pragma once

#include <atomic>

#include "codegen/cpu/compiled_module.h"
#include "core/machine/launch.h"

namespace tilescope::cpu {

/// One call of a compiled module: its tensors, the memory that goes with them, and what has been found.
class Execution {
public:
    Execution(const CompiledModule& compiled, const std::vector<Argument>& arguments, const SimulationOptions& options);

    /// Runs one kernel, after `adjust` has seen its launch. False if it failed or was stopped.
    bool launch(std::size_t kernel, const std::function<void(machine::Launch&)>& adjust = nullptr);

    const BoundCall& call() const { return m_call; }
    const std::vector<machine::Memory>& params() const { return m_params; }
    std::vector<Diagnostic> findings() const { return m_findings.all(); }
    void forgetFindings() { m_findings.clear(); }

private:
    machine::Memory bindTensor(std::size_t position);
    void trackDefinedness();
    std::vector<std::int64_t> launchValues(std::size_t kernel) const;

    const CompiledModule& m_compiled;
    const SimulationOptions& m_options;
    BoundCall m_call;
    machine::Findings m_findings;
    std::vector<machine::Memory> m_params;
    std::vector<machine::LazyArray<std::byte>> m_scratch;
    std::vector<machine::LazyArray<machine::Taint>> m_taints;
    std::int64_t m_blockCount = 0;
    std::atomic<std::int64_t> m_blocksDone = 0;
};

}  // namespace tilescope::cpu
