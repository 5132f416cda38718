#pragma once

#include "codegen/cpu/simulator.h"
#include "core/ir/effects.h"
#include "core/machine/program.h"

namespace llvm::orc {
class LLJIT;
}

namespace tilescope::cpu {

/// A module's kernels as programs for the simulated GPU, with the machine code that they point into.
class CompiledModule {
public:
    CompiledModule(Module module, Instrumentation instrumentation);
    CompiledModule(const CompiledModule&) = delete;
    CompiledModule& operator=(const CompiledModule&) = delete;
    ~CompiledModule();

    const Module& module() const { return m_module; }
    const std::deque<machine::Program>& programs() const { return m_programs; }

    /// What one kernel does with each parameter.
    const std::vector<ParamUse>& usesIn(std::size_t kernel) const { return m_uses[kernel]; }

private:
    Module m_module;
    std::deque<machine::Program> m_programs;
    std::vector<std::vector<ParamUse>> m_uses;
    std::unique_ptr<llvm::orc::LLJIT> m_jit;
};

}  // namespace tilescope::cpu
