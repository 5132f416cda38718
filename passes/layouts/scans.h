#pragma once

#include "core/arith/analyzer.h"
#include "passes/pass.h"

namespace tilescope {

/// A Scan as loops over memory. Fragment operands pass through shared memory.
Block lowerScan(const Stmt& scan, const Kernel& kernel, ThreadRange role, const Analyzer& analyzer,
                Decisions& decisions);

}  // namespace tilescope
