#pragma once

// What the producers of two neighbouring blocks, x and x + 1 for an even x, are sure to have in common.

#include "core/ir/module.h"

namespace tilescope {

struct Neighbours {
    bool gridIsEven = false;

    /// The first loop or branch that the two may not run alike, if there is one.
    Stmt parting;

    /// The TMA loads of staged loops whose operands are equal in both. Meaningless if the two part.
    Block commonLoads;
};

/// `kernel` has a [producer_thread], which reads nothing from memory that the kernel writes.
Neighbours compareNeighbours(const Module& module, const Kernel& kernel);

}  // namespace tilescope
