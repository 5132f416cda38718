#include "passes/passes.h"

namespace tilescope {

const Pass lowerReductionsPass{"lower-reductions", "Not written yet.",
                               [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
