#pragma once

#include "app/cli/reports/json.h"
#include "app/session/verify/sweep.h"

namespace tilescope {

void printSweep(const Sweep& sweep);
OrderedJson jsonOfSweep(const Sweep& sweep);

}  // namespace tilescope
