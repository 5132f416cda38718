#pragma once

// How an SM is built on every target, and how many blocks that lets it hold.

#include <vector>

#include "core/target/target.h"

namespace tilescope {

constexpr int schedulersPerSm = 4;  // each with a quarter of the registers, a special-function unit and a tensor core
constexpr int bankCount = 32;       // of shared memory
constexpr int bankBytes = 4;
constexpr int wavefrontBytes = bankCount * bankBytes;
constexpr int sectorBytes = 32;     // the least that moves to or from global memory
constexpr int lineBytes = 128;      // of the caches
constexpr int maxVectorBytes = 16;  // of one thread's access
constexpr int minCpAsyncBytes = 4;
constexpr int reservedSharedBytes = 1024;  // what each resident block takes of shared memory beyond its own

/// If nothing but shared memory mattered. 0 if one block may not have that much.
int blocksPerSm(std::int64_t sharedBytes, const Target& target);

/// The registers that each thread can have when `blocks` blocks of `threads` share an SM.
int registersAvailable(int threads, int blocks);

struct OccupancyLimit {
    std::string_view resource;
    int blocks = 0;  // that would fit if nothing else mattered
};

/// The tightest first. Registers are left out when `registersPerThread` is 0, for not known.
std::vector<OccupancyLimit> occupancyLimits(const Target& target, int threads, std::int64_t sharedBytes,
                                            int registersPerThread);

}  // namespace tilescope
