#include "passes/passes.h"

namespace tilescope {

const Pass insertBarriersPass{"insert-barriers", "Not written yet.",
                              [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
