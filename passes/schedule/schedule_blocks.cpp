#include "passes/passes.h"

namespace tilescope {

const Pass scheduleBlocksPass{"schedule-blocks", "Not written yet.",
                              [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
