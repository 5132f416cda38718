#include "passes/passes.h"

namespace tilescope {

const Pass chooseInstructionsPass{"choose-instructions", "Not written yet.",
                                  [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
