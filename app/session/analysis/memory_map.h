#pragma once

// Where a kernel's shared buffers lie, when each is in use, and how many of its blocks fit on an SM.

#include "passes/memory/shared_plan.h"
#include "passes/pipeline.h"

namespace tilescope {

struct MemoryMap {
    std::vector<SharedAllocation> allocations;  // by address; their lives are counted in steps
    std::vector<SourceSpan> steps;              // the source lines that use shared memory, in program order
    std::int64_t usedBytes = 0;
    int threads = 0;
    Arch arch = Arch::Sm90a;
};

MemoryMap mapMemory(const Lowering& lowering, std::size_t kernel);

struct OccupancyLimit {
    std::string_view resource;
    int blocks = 0;  // that would fit if nothing else mattered
};

/// The tightest first. Registers are left out when `registersPerThread` is 0, for not known.
std::vector<OccupancyLimit> occupancyLimits(const Target& target, int threads, std::int64_t sharedBytes,
                                            int registersPerThread);

}  // namespace tilescope
