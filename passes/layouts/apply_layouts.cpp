#include "passes/passes.h"

namespace tilescope {

const Pass applyLayoutsPass{"apply-layouts", "Not written yet.",
                            [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
