#pragma once

#include "codegen/cuda/nvrtc.h"

namespace tilescope {

/// What NVRTC made of a kernel's CUDA, ready to be read.
struct Assembly {
    CudaBinary binary;
    AssemblyListing ptx;
    std::optional<AssemblyListing> sass;
};

using AssemblyRef = std::shared_ptr<const Assembly>;

/// Throws as compileCuda does.
inline AssemblyRef assemblyOf(const Module& last, const CudaSource& source) {
    const CudaBinary binary = compileCuda(last, source);
    return std::make_shared<const Assembly>(Assembly{binary, listPtx(binary, source), listSass(binary, source)});
}

}  // namespace tilescope
