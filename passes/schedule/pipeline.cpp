#include "passes/passes.h"

namespace tilescope {

const Pass pipelinePass{"pipeline", "Not written yet.", [](const Module& module, Decisions&) { return module; }};

}  // namespace tilescope
