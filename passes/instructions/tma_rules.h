#pragma once

// Which copies TMA can make, and in which boxes.

#include "passes/instructions/shared_tiles.h"

namespace tilescope {

/// A copy between global and shared memory, in either direction.
struct Transfer {
    static std::optional<Transfer> of(const Stmt& copy);
    static Transfer forTma(const Stmt& copy);  // refuses any other copy

    Expr global;
    Expr shared;
    bool loads = true;
};

/// The extents of the largest box that is dense in shared memory, for each of tileDims(sharedRegion).
Shape tmaBoxOf(const Expr& sharedRegion);
std::int64_t tmaBoxCount(const Expr& sharedRegion);

/// Looks at the types and at the global side of a Copy or TmaCopy that is a Transfer.
Obstacle tensorMapObstacle(const Stmt& copy, const Module& module, const Kernel& kernel, const Analyzer& analyzer);

/// What is left to check at run time: a store cannot start before the tensor.
Expr tmaCondition(const Transfer& transfer, const Analyzer& analyzer);

/// Looks at the shared side, in the layout that it has.
Obstacle tmaBoxObstacle(const Expr& sharedRegion, const Analyzer& analyzer);

/// Whether every row of a global region provably starts on a multiple of `bytes` and runs along memory.
Obstacle rowAlignmentObstacle(const Expr& globalRegion, std::int64_t bytes, const Kernel& kernel,
                              const Analyzer& analyzer);

/// Only zeros can stand for what lies outside a tensor when the hardware makes the copy.
Obstacle safeValueObstacle(const Buffer& tensor);

}  // namespace tilescope
