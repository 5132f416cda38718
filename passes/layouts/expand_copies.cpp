#include "passes/passes.h"

namespace tilescope {

const Pass expandCopiesPass{"expand-copies", "Not written yet.",
                            [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
