#include "passes/passes.h"

namespace tilescope {

const Pass planSharedMemoryPass{"plan-shared-memory", "Not written yet.",
                                [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
