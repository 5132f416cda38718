#pragma once

#include "app/cli/reports/json.h"
#include "app/session/verify/check.h"

namespace tilescope {

OrderedJson jsonOfReport(const Compiled& compiled, const CheckReport& report);

}  // namespace tilescope
