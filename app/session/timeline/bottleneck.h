#pragma once

#include "app/session/timeline/thread_lanes.h"

namespace tilescope::profile {

/// Sets the timeline's main loop and summary. `residentBlocks` of the kernel share an SM.
void findBottleneck(Timeline& timeline, const Module& module, const Kernel& kernel, const SiteTable& table,
                    const std::vector<Watched>& watched, const std::vector<Visits>& visits, int residentBlocks);

}  // namespace tilescope::profile
