#include "passes/passes.h"

namespace tilescope {

const Pass specializeWarpsPass{"specialize-warps", "Not written yet.",
                               [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
