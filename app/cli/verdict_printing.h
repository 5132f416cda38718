#pragma once

// The parts of a verdict that several commands print.

#include "app/cli/command.h"
#include "app/session/verify.h"

namespace tilescope {

std::string describe(const Timing& timing);
OrderedJson jsonOfTiming(const std::optional<Timing>& timing);

/// Each written tensor against each reference.
void printResults(const Verdict& verdict, std::string_view indent);
OrderedJson jsonOfResults(const Verdict& verdict);

}  // namespace tilescope
