#pragma once

// What a kernel will take of an SM, estimated while it is still made of tile operations.

#include "core/ir/module.h"

namespace tilescope {

/// An H100's. The real count is known only at launch, so this may steer a choice but never decides a result.
constexpr int typicalSmCount = 132;

inline Expr blockCount(const Kernel& kernel) {
    return kernel.grid[0] * kernel.grid[1] * kernel.grid[2];
}

/// Its planned shared memory, with room for the mbarriers and scratch space that later passes add.
std::int64_t estimateSharedBytes(const Kernel& kernel);

/// Registers for each thread: the fragments that are busy at once, and room for addresses and temporaries.
int estimateRegisters(const Kernel& kernel);

/// What each thread must start with. ptxas fits every wgmma into that count, whatever setmaxnreg adds later.
int registersNeededAtLaunch(const Kernel& kernel);

/// The registers that each thread can have when `blocks` blocks of `threads` share an SM.
int registersAvailable(int threads, int blocks);

/// What the threads that compute have, once specialize-warps has shared the registers out.
int registersOfConsumers(const Kernel& kernel);

}  // namespace tilescope
