#include "passes/passes.h"

namespace tilescope {

const Pass prefetchPass{"prefetch", "Not written yet.", [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
