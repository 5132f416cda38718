#pragma once

// Where each shared buffer of a kernel goes, and for how long it needs that space.
//
// Statements are numbered in program order. A buffer lives from its first access to its last, or to the wait that
// ends it, and through the whole of any loop that touches it but does not declare it. Roles run concurrently, so
// buffers of different roles never share space. Without implicit ordering nothing is shared, since no barrier would
// be inserted between the two uses.

#include "core/ir/module.h"
#include "core/target/multiprocessor.h"

namespace tilescope {

struct SharedAllocation {
    Buffer buffer;
    Origin origin;
    std::int64_t offset = 0;
    std::int64_t bytes = 0;
    std::int64_t stages = 1;  // of a pipeline, each of bytes / stages
    int first = 0;            // the statements through which it lives, both included
    int last = 0;
};

struct SharedPlan {
    std::vector<SharedAllocation> allocations;  // in order of declaration; a buffer that nothing touches has none
    std::vector<Origin> statements;             // by number
    std::int64_t bytes = 0;
};

/// Works on any snapshot. It reuses space only where that fits more blocks on an SM.
SharedPlan planSharedMemory(const Kernel& kernel);

/// With every reuse. Passes ask it whether a trade of memory for speed would fit.
std::int64_t leastSharedBytes(const Kernel& kernel);

/// "512 B", "24 KB" or "1.5 KB", in units of 1,024.
std::string describeBytes(std::int64_t bytes);

}  // namespace tilescope
