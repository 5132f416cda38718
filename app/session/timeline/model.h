#pragma once

#include "app/session/timeline/replay.h"
#include "app/session/timeline/timeline.h"

namespace tilescope::profile {

/// The launch that a block is part of.
struct LaunchFacts {
    std::int64_t block = 0;  // linear
    std::int64_t blocks = 1;
    int residentBlocks = 1;  // on one SM
    double tensorBytes = 0;  // of all the tensors that the kernel touches
};

/// The timeline of one block, from its events. `recording` was made from `kernel`.
Timeline modelledTimeline(const Module& module, const Kernel& kernel, const EventRecording& recording,
                          const BlockEvents& events, const LaunchFacts& launch, const CostTable& costs);

}  // namespace tilescope::profile
