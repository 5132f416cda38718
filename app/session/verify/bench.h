#pragma once

#include "app/session/compile.h"
#include "app/session/load/script.h"

namespace tilescope {

/// The time of one call, measured on a GPU.
struct Timing {
    double microseconds = 0;  // the median of the samples
    double fastest = 0;
    double slowest = 0;
    std::string method;  // "median of 7 replays of a CUDA graph of 40 calls"

    double flops = 0;  // of the source's gemms; 0 if it has none, or their number depends on the data
    double bytes = 0;  // of the tensors that it reads, plus those that it writes

    double teraflopsPerSecond() const { return flops / microseconds * 1e-6; }
    double gigabytesPerSecond() const { return bytes / microseconds * 1e-3; }
};

struct Benchmark {
    std::string deviceName;
    std::string inputs;
    std::optional<Timing> timing;
    std::vector<Diagnostic> diagnostics;  // why there is no timing, unless it was cancelled
};

/// Times the first recorded call, or random inputs. Throws a UsageError if no GPU can run the kernel.
Benchmark benchKernel(const Compiled& compiled, const Evidence& evidence, const Settings& settings,
                      const Job& job = {});

}  // namespace tilescope
