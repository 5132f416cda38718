#pragma once

#include "passes/pass.h"

namespace tilescope {

/// Implicit ordering does not cover global memory, yet kernels clear a tensor in one Parallel loop and fill it in the
/// next, trusting that an element goes to the same thread in both. We choose the layouts, so where they or the indices
/// differ, this puts a barrier between the two. Loops must have their layouts.
Kernel orderGlobalAccesses(const Kernel& kernel, Decisions& decisions);

}  // namespace tilescope
