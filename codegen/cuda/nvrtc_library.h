#pragma once

// The part of NVRTC's C interface that we use.

#include "codegen/cuda/nvrtc.h"

namespace tilescope::cuda {

struct CompilerOutput {
    std::string log;
    std::string ptx;
    std::string cubin;  // empty if compilation failed
};

/// Throws a CompileError if there is no NVRTC.
NvrtcInfo requireNvrtc();

CompilerOutput runNvrtc(const std::string& source, const std::vector<std::string>& options);

}  // namespace tilescope::cuda
