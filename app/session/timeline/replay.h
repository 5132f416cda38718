#pragma once

// Gives times to a block's events. Warps compete for the SM's schedulers, tensor cores, shared memory and its path to
// the L2 cache, and wait for each other as their barriers say.

#include "app/session/timeline/costs.h"
#include "passes/profile/record_events.h"

namespace tilescope::profile {

/// Who ended a wait, and when.
struct Release {
    enum class By : std::uint8_t { Nobody, Warp, Copy, TensorCore };

    By by = By::Nobody;
    int warp = 0;
    double time = 0;
};

/// One event's time in its warp.
struct TimedEvent {
    double begin = 0;
    double end = 0;        // infinite in a wait that never ends
    Release release;       // of a wait; it may be earlier than the wait
    double workBegin = 0;  // of the work that it gives to the copy engine or the tensor cores
    double workEnd = 0;
};

struct Replay {
    std::vector<std::vector<TimedEvent>> warps;             // up to the event at which a warp is stuck
    std::map<std::int32_t, std::vector<double>> phaseEnds;  // of each mbarrier
    double duration = 0;
};

struct ReplayConditions {
    int residentBlocks = 1;  // that share the SM, and are all taken to do the same
    double memoryBytesPerCycle = 1;
    double extraLatency = 0;  // of every load
};

/// The times of the first of the resident blocks.
Replay replay(const SiteTable& table, const BlockEvents& events, const CostTable& costs, ReplayConditions conditions);

}  // namespace tilescope::profile
