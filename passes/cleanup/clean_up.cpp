#include "passes/passes.h"

namespace tilescope {

const Pass cleanUpPass{"clean-up", "Not written yet.", [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
