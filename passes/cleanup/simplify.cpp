#include "passes/passes.h"

namespace tilescope {

const Pass simplifyPass{"simplify", "Not written yet.", [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
