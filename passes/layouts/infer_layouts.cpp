#include "passes/passes.h"

namespace tilescope {

const Pass inferLayoutsPass{"infer-layouts", "Not written yet.",
                            [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
