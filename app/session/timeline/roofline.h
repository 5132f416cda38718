#pragma once

#include "app/session/verify/bench.h"

namespace tilescope::profile {

/// What this GPU reached on two kernels that do nothing else.
struct Peaks {
    double teraflopsPerSecond = 0;  // dense float16 into float32, on random values
    double gigabytesPerSecond = 0;  // read plus written, by a copy that is too large for the caches
};

/// Those kernels, as last snapshots for `arch`.
Module tensorPeakKernel(Arch arch, int blocks, int iterations);
Module copyPeakKernel(Arch arch, std::int64_t bytes);

/// Measured once for each GPU. Nothing if a kernel failed or the job was stopped.
std::optional<Peaks> measurePeaks(const Settings& settings, const Job& job = {});

struct Roofline {
    Timing timing;
    Peaks peaks;  // with the tensor cores' rate scaled to the kernel's operand type

    double flopsPerByte() const { return timing.flops / timing.bytes; }
    double ridgeFlopsPerByte() const { return 1000 * peaks.teraflopsPerSecond / peaks.gigabytesPerSecond; }
    std::string describe() const;
};

Roofline rooflineOf(const Module& source, const Timing& timing, Peaks peaks);

}  // namespace tilescope::profile
