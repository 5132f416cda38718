#include "passes/passes.h"

namespace tilescope {

const Pass vectorizePass{"vectorize", "Not written yet.", [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
