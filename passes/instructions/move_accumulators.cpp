#include "passes/passes.h"

namespace tilescope {

const Pass moveAccumulatorsPass{"move-accumulators", "Not written yet.",
                                [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
