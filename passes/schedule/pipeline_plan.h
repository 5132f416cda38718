#pragma once

// Which loads of each Pipelined loop can be in flight while earlier iterations compute, and which cannot.
//
// A shared buffer is staged, that is given one slot for each stage, when every iteration loads all of it that it
// reads, nothing reads it after the loop, and the loads do not depend on what earlier iterations compute.

#include "core/ir/module.h"

namespace tilescope {

enum class Transport : std::uint8_t { Tma, CpAsync };

/// Buffers that are first needed, and last needed, by the same statements, so that they can share their waits.
/// All statements named here stand in one block, in this order.
struct LoadGroup {
    Transport transport = Transport::CpAsync;
    std::vector<Buffer> buffers;
    std::vector<Stmt> loads;  // each a copy, a Parallel loop, or control flow that holds nothing else
    Stmt firstUse;
    Stmt lastUse;  // for an asynchronous use, its wait
    Block span;    // from the first load to the last use
};

/// A load that stays where the source has it.
struct SynchronousLoad {
    Buffer buffer;
    Stmt load;
    std::string reason;
};

struct LoopPlan {
    Stmt loop;  // null for the loads outside loops
    ThreadRange role;
    int stages = 0;  // at most the loop's [num_stages]
    std::vector<LoadGroup> groups;
    std::vector<SynchronousLoad> synchronous;
};

/// Brings the loads of Pipelined loops into the form that the plan looks for: a branch or a loop that only loads
/// is split by buffer, a branch between an element and zero becomes one store, and a small TMA load moves up beside
/// the one before it.
Kernel withPlainLoads(Kernel kernel);

/// One for each Pipelined loop, in program order. Expects instructions chosen, and plain loads.
std::vector<LoopPlan> planPipelines(const Kernel& kernel);

/// The TMA loads of the kernel's own block that could be issued at any time, each into a ring of one slot.
LoopPlan planLoadsOutsideLoops(const Kernel& kernel);

/// The shared buffer that `stmt` fills from global memory, if it is a copy or a Parallel loop that does nothing else.
Buffer loadedBuffer(const Stmt& stmt);

}  // namespace tilescope
