#pragma once

#include <gmock/gmock.h>

#include "tests/support/simulate.h"

namespace tilescope {

/// A tiled matrix product, C = A @ B.
struct Matmul {
    std::string arch = "sm_90a";
    std::array<int, 3> size{128, 128, 128};  // M, N, K
    std::array<int, 3> tile{64, 64, 32};
    int threads = 128;
    int stages = 2;
    bool transposeA = false;
    bool transposeB = false;
    std::string input = "float16";
    std::string accumulator = "float32";
    std::string output = "float16";
    std::string policy = "square";

    Module module() const;
    std::string name() const;
};

/// One block of `threads` threads. `body` is not indented.
Module kernelOf(const std::string& arch, int threads, const std::string& params, const std::string& body);

/// The listing after `pass`. A test that gets no such snapshot fails.
std::string textAfter(const Module& module, std::string_view pass);

/// "subject: choice (reason)" for each decision of `pass`, one a line.
std::string decisionsOf(const Module& module, std::string_view pass);

/// The last snapshot, or each, gives the source's results, and the checkers find nothing. Where there is a GPU that
/// runs the module's target, it must give those results too.
void expectRightAndRaceFree(const Module& module, bool allSnapshots = false);

}  // namespace tilescope
