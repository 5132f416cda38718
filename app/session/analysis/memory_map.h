#pragma once

// Where a kernel's shared buffers lie, and when each is in use.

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

}  // namespace tilescope
