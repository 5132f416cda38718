#pragma once

#include "app/cli/reports/json.h"
#include "app/session/verify/verify.h"

namespace tilescope {

/// Each written tensor against each reference.
void printResults(const Verdict& verdict, std::string_view indent);
OrderedJson jsonOfResults(const Verdict& verdict);

/// The indented lines below a kernel's title.
void printVerdict(const Verdict& verdict);
OrderedJson jsonOfVerdict(const Compiled& compiled, const Verdict& verdict);

}  // namespace tilescope
