#pragma once

#include "app/session/timeline/timeline.h"
#include "passes/pipeline.h"

namespace tilescope::profile {

/// The schedule of each loop whose loads the pipeline pass staged: which statement works on which iteration at each
/// step, and what each slot holds. Origins are those of the snapshot before that pass.
std::vector<Timeline> plannedTimelines(const Lowering& lowering);

}  // namespace tilescope::profile
