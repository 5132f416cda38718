#pragma once

// What `capture` and `show` borrow from the commands whose results they print.

#include "app/cli/command.h"
#include "app/session/capture/results.h"
#include "app/session/check.h"
#include "app/session/second_opinion.h"
#include "app/session/timeline/profile.h"

namespace tilescope {

// These print the indented lines below a kernel's title.
void printVerdict(const Verdict& verdict);
void printBenchmark(const Benchmark& benchmark);

OrderedJson jsonOfVerdict(const ChosenKernel& kernel, const Verdict& verdict);
OrderedJson jsonOfBenchmark(const ChosenKernel& kernel, const Benchmark& benchmark);
OrderedJson jsonOfOpinion(const SecondOpinion& opinion);
OrderedJson jsonOfReport(const ChosenKernel& kernel, const CheckReport& report);

/// Models the launch, and measures it too if the settings come to a GPU.
Results profileLaunch(const Compiled& compiled, const Evidence& evidence, const profile::ProfileOptions& options);

}  // namespace tilescope
