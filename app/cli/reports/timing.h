#pragma once

#include "app/cli/reports/json.h"
#include "app/session/verify/bench.h"

namespace tilescope {

std::string describe(const Timing& timing);
OrderedJson jsonOfTiming(const std::optional<Timing>& timing);

/// The indented lines below a kernel's title.
void printBenchmark(const Benchmark& benchmark);
OrderedJson jsonOfBenchmark(const Compiled& compiled, const Benchmark& benchmark);

}  // namespace tilescope
