#pragma once

#include "codegen/cpu/simulator.h"
#include "core/ir/effects.h"
#include "core/machine/program.h"

namespace llvm {
class Module;
}

namespace tilescope::cpu {

struct KernelSource {
    const Module& module;
    const Kernel& kernel;
    const std::vector<ParamUse>& uses;  // by this kernel
    Instrumentation instrumentation;
};

/// Adds to `code` the machine::Entry that one warp runs, and fills in `program`, which that code points into.
void emitKernel(const KernelSource& source, llvm::Module& code, const std::string& symbol, machine::Program& program);

}  // namespace tilescope::cpu
