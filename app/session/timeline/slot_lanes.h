#pragma once

#include "app/session/timeline/replay.h"
#include "app/session/timeline/thread_lanes.h"

namespace tilescope::profile {

/// Adds a lane for each place that asynchronous loads fill again and again: one for each mbarrier that TMA completes
/// on, and one for each address at which a group of cp.async starts. `visits` has every warp's.
void addSlotLanes(Timeline& timeline, const SiteTable& table, const BlockEvents& events, const Replay& replayed,
                  const std::vector<Visits>& visits);

}  // namespace tilescope::profile
