#include "passes/passes.h"

namespace tilescope {

const Pass stageOutputsPass{"stage-outputs", "Not written yet.",
                            [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
