#include "passes/passes.h"

namespace tilescope {

const Pass guardAccessesPass{"guard-accesses", "Not written yet.",
                             [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
