#pragma once

// What a kernel will take of an SM, estimated while it is still made of tile operations.

#include <unordered_map>

#include "core/ir/module.h"
#include "core/target/multiprocessor.h"

namespace tilescope {

/// An H100's. The real count is known only at launch, so this may steer a choice but never decides a result.
constexpr int typicalSmCount = 132;

inline Expr blockCount(const Kernel& kernel) {
    return kernel.grid[0] * kernel.grid[1] * kernel.grid[2];
}

/// Its planned shared memory, with room for the mbarriers and scratch space that later passes add.
std::int64_t estimateSharedBytes(const Kernel& kernel);

/// What the kernel's shared buffers will take once pipelines have multiplied them, with no reuse.
std::unordered_map<Buffer, std::int64_t> expectedSharedBytes(const Kernel& kernel);

/// The registers of a whole block that its gemms' accumulators take, and what each thread needs beside them.
std::int64_t accumulatorRegisters(const Kernel& kernel);
constexpr std::int64_t registersBesideAccumulators = 40;

/// The cycles for which the gemms in `block` keep the tensor cores of an H100's SM busy, each counted once.
std::int64_t tensorCoreCycles(const Block& block);

/// Registers for each thread: the fragments that are busy at once, and room for addresses and temporaries.
int estimateRegisters(const Kernel& kernel);

/// What each thread must start with. ptxas fits every wgmma into that count, whatever setmaxnreg adds later.
int registersNeededAtLaunch(const Kernel& kernel);

/// What the threads that compute have, once specialize-warps has shared the registers out.
int registersOfConsumers(const Kernel& kernel);

}  // namespace tilescope
