#include "passes/passes.h"

namespace tilescope {

const Pass lowerCopiesPass{"lower-copies", "Not written yet.", [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
