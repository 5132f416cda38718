#pragma once

#include "core/ir/text.h"

namespace tilescope {

struct CudaSource {
    Listing listing;
    std::vector<std::string> kernelNames;  // the extern "C" name of each kernel of the module
};

/// Prints the last snapshot as one CUDA file with no #include. Each kernel takes inputsOf(module, kernel),
/// and its shared_bytes of dynamic shared memory. Throws a CompileError for a statement that is not lowered.
CudaSource emitCuda(const Module& module);

}  // namespace tilescope
