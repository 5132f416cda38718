#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/gpu_run.h"

namespace tilescope {

struct KernelText {
    std::string arch = "sm_90a";
    std::string options;  // more arguments of module(...), each after a comma
    std::string params;
    std::string grid = "1, 1, 1";
    int threads = 128;
    bool implicitOrdering = true;
    std::string body;  // indented by four spaces
};

Module parseKernel(const KernelText& text);

/// What one pass makes of `module`, verified.
Snapshot runPass(std::string_view name, const Module& module);

/// The whole lowering, which must succeed.
Lowering lowerWhole(const Module& module);

/// The same, expecting the source's values and no finding from the last snapshot, or from all.
Lowering lowerAndCheck(const Module& module, bool allSnapshots = false, const std::vector<std::string>& disabled = {});

/// Expects the last snapshot to give, on `gpu`, what the source does on the simulator.
void expectSameOnGpu(const Gpu& gpu, const Module& source);
void expectSameOnGpu(const Gpu& gpu, const Module& source, const Module& last, const InputOptions& inputs);

const Snapshot& snapshotAfter(const Lowering& lowering, std::string_view pass);

std::string bodyOf(const Snapshot& snapshot);

/// One line for each: "subject: choice (reason)".
std::string decisionsOf(const Snapshot& snapshot);

int occurrences(std::string_view text, std::string_view part);

}  // namespace tilescope
