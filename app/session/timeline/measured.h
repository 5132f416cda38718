#pragma once

#include "app/session/timeline/timeline.h"
#include "passes/profile/record_clocks.h"

namespace tilescope::profile {

struct MeasuredTimelines {
    Timeline block;                  // the traced block, site by site
    Timeline grid;                   // every block on its SM, which shows the waves and the tail
    std::optional<double> slowdown;  // of the traced block against its neighbours, if they run no probes
};

/// `recording` was made from `kernel`, and `readings` from its run on `device`.
MeasuredTimelines measuredTimelines(const Module& module, const Kernel& kernel, const ClockRecording& recording,
                                    const ClockReadings& readings, const std::string& device);

}  // namespace tilescope::profile
