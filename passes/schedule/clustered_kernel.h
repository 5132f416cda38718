#pragma once

// Neighbouring blocks joined into clusters, whose producers share the loading of the tiles that both need.

#include "core/ir/module.h"

namespace tilescope {

struct ClusterPlan {
    Block commonLoads;     // the TMA loads that are the same in both blocks
    std::string obstacle;  // why the blocks cannot be joined; empty if they can
};

/// Expects a producer, TMA instructions, and barriers that have been lowered.
ClusterPlan planClusters(const Module& module, const Kernel& kernel);

/// Each block asks for half of the boxes of `commonLoads`, and TMA writes every box into both.
Kernel withClusters(const Kernel& kernel, const Block& commonLoads);

}  // namespace tilescope
