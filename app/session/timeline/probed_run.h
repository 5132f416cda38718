#pragma once

// Runs a kernel with and without its clock probes, in the worker.

#include "app/session/verify/gpu_run.h"

namespace tilescope::profile {

/// What the probes add to a call: 0.01 is 1%.
struct Overhead {
    double median = 0;
    double lowerQuartile = 0;
    double upperQuartile = 0;
    int pairs = 0;
};

struct ProbedTimes {
    double plainMicroseconds = 0;  // the median for one call
    Overhead overhead;
};

/// Of samples that were taken in pairs. Each pair gives one ratio, so a clock that drifts cancels out.
ProbedTimes comparePairs(std::span<const double> plain, std::span<const double> probed);

/// Times the two in turn, and then runs `probed` once in place on `arguments`. These are all its parameters, of which
/// `plain` has all but the last. Throws a CompileError for a fault or a hang.
ProbedTimes runProbed(const GpuProgram& plain, const GpuProgram& probed, const HostArguments& arguments,
                      const Settings& settings, const Job& job);

}  // namespace tilescope::profile
