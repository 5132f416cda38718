#pragma once

#include <gmock/gmock.h>

#include "tests/support/simulate.h"

namespace tilescope {

struct KernelFrame {
    std::string tensors = "X = tensor(int32, (128,))\nY = tensor(int32, (128,))";
    int threads = 128;
    int blocks = 1;
    bool implicit = false;  // ordering and guards
};

/// A module around `body`, whose lines start in the first column. The origin of a line is its number in `body`.
Module kernelOf(std::string_view body, const KernelFrame& frame = {});

/// The last argument after a run with the checkers, which must find nothing, and one without, which must agree.
std::vector<double> outputOf(const Module& module, const InputOptions& inputs = {});

/// What the checkers find in the kernel around `body`, as the command line prints it.
std::string check(std::string_view body, const KernelFrame& frame = {}, const SimulationOptions& options = {});

/// Matches such a text by its first finding.
testing::Matcher<std::string> leadsWith(int line, std::string_view kind);

/// `formula` at each of 0 to count - 1.
std::vector<double> tabulate(int count, const std::function<double(int)>& formula);

}  // namespace tilescope
