#pragma once

#include <array>

#include "core/ir/module.h"

namespace tilescope {

/// Parses tests/kernels/NAME.tile, with each `$KEY` in it replaced by its value.
Module loadTestKernel(const std::string& name, const std::map<std::string, std::string>& values = {});

/// The sizes of tests/kernels/gemm.tile, a pipelined product of float16 matrices.
struct TestGemm {
    int m = 4096;
    int n = 4096;
    int k = 4096;
    std::array<int, 3> tile{128, 128, 32};
    int stages = 3;
    int threads = 128;
    std::string arch = "sm_90a";
};

Module moduleOf(const TestGemm& gemm);

}  // namespace tilescope
