#pragma once

#include "app/cli/reports/json.h"
#include "app/session/sweep.h"

namespace tilescope {

void printSweep(const Sweep& sweep);
OrderedJson jsonOfSweep(const Sweep& sweep);

}  // namespace tilescope
