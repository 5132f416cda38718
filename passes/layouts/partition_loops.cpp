#include "passes/passes.h"

namespace tilescope {

const Pass partitionLoopsPass{"partition-loops", "Not written yet.",
                              [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
