#include "passes/passes.h"

namespace tilescope {

const Pass lowerGemmsPass{"lower-gemms", "Not written yet.", [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
