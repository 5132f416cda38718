#pragma once

// Makes timelines of a compiled kernel, by running it in the worker.

#include "app/session/results.h"
#include "app/session/timeline/measured.h"
#include "app/session/timeline/probed_run.h"
#include "app/session/timeline/roofline.h"
#include "app/session/verify/verify.h"

namespace tilescope::profile {

struct ProfileOptions {
    Settings settings;
    std::size_t launch = 0;  // which of the module's kernels
    bool judged = true;      // a measurement also verifies the instrumented kernel, and places it on the roofline
};

struct Modelling {
    std::optional<Timeline> timeline;
    std::vector<Diagnostic> diagnostics;  // what the simulator found, or why there is no timeline
};

/// Whether what a block does may depend on its arguments, so that random ones would mislead the model.
bool needsRealInputs(const Module& source);

/// Needs no GPU. Simulates the middle block of the grid, on the first recorded call or on random inputs.
Modelling modelKernel(const Compiled& compiled, const Evidence& evidence, const ProfileOptions& options,
                      const Job& job = {});

/// How many blocks of a launch share an SM, if its grid has `blocks`.
int residentBlocks(const Module& last, std::size_t launch, std::int64_t blocks);

/// Probes take a few registers. Where that would cost an SM a block, the launch bounds forbid it.
ClockRecording recordingAtSameOccupancy(Module last, std::size_t launch, std::int64_t blocks);

struct Measurement {
    std::optional<MeasuredTimelines> timelines;
    double microseconds = 0;  // of one call, without the probes
    Overhead overhead;
    Verdict verdict;  // of the instrumented kernel
    std::optional<Roofline> roofline;
    std::vector<Diagnostic> diagnostics;

    /// What the probes cost, and whether the results were still right.
    std::string describeProbes() const;
};

/// Throws a UsageError if no GPU can run the kernel.
Measurement measureKernel(const Compiled& compiled, const Evidence& evidence, const ProfileOptions& options,
                          const Job& job = {});

/// Models the launch, and measures it too if the settings come to a GPU.
Results profileLaunch(const Compiled& compiled, const Evidence& evidence, const ProfileOptions& options,
                      const Job& job = {});

}  // namespace tilescope::profile
