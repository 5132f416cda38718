#pragma once

// The analysis half of layout inference: where every fragment lives, which threads run every loop, and where the two
// disagree. It never fails, since shared memory can serve any use.

#include "passes/layouts/propagation.h"

namespace tilescope {

struct LayoutPlan {
    Propagation propagation;
    std::vector<LoopChoice> sites;        // for each of the uses' sites
    std::vector<std::size_t> unmetNeeds;  // operands that must get a fragment of their own
    double cost = 0;

    bool usesSharedMemory() const;
};

LayoutPlan planLayouts(const KernelUses& uses);

}  // namespace tilescope
