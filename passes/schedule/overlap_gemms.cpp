#include "passes/passes.h"

namespace tilescope {

const Pass overlapGemmsPass{"overlap-gemms", "Not written yet.",
                            [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
