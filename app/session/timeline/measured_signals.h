#pragma once

#include "app/session/timeline/costs.h"
#include "app/session/timeline/thread_lanes.h"
#include "passes/profile/record_clocks.h"

namespace tilescope::profile {

/// Adds the slot lanes and the arrows to a measured timeline that has its threads' lanes, which `visits` are of.
void addMeasuredSignals(Timeline& timeline, const SiteTable& table, const ClockReadings& readings,
                        const std::vector<Visits>& visits, const CostTable& costs);

}  // namespace tilescope::profile
