#pragma once

#include <span>

#include "core/ir/effects.h"
#include "core/launch/arguments.h"
#include "core/launch/gpu.h"

namespace tilescope {

/// A module's machine code on a GPU. Use it within a GpuScope.
class Launcher {
public:
    /// `module` is a last snapshot. The cubin is taken if it is for this GPU's generation, and the PTX otherwise.
    Launcher(const Gpu& gpu, const Module& module, const std::vector<std::string>& kernelNames,
             const std::string& cubin, const std::string& ptx);

    /// Enqueues the launch plan, or one kernel of it. `addresses` has an entry for each of module.params, which for
    /// a tensor replaces its data in `call`: a call is bound once and launched on any memory.
    void launch(const BoundCall& call, std::span<void* const> addresses, Stream stream,
                std::optional<std::size_t> onlyKernel = std::nullopt) const;

private:
    struct Function {
        void* handle = nullptr;
        KernelInputs inputs;
        unsigned threads = 0;
        unsigned sharedBytes = 0;
        bool cooperative = false;
        bool startsEarly = false;
    };

    void launchOne(std::size_t kernel, const BoundCall& call, std::span<void* const> addresses, Stream stream) const;

    const Gpu* m_gpu;
    std::vector<Param> m_params;
    std::vector<ParamUse> m_uses;
    GpuHandle m_code;
    std::vector<Function> m_functions;
};

}  // namespace tilescope
