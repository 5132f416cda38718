// Expects instructions to be chosen. Marks short kernels [starts_early]: their blocks are placed, and set up their
// barriers, while the kernel before them in the stream drains. The CUDA waits for that kernel's results before the
// first statement that reaches outside the block, so this is right after any kernel. It never lets the next kernel
// start sooner: blocks that are placed beside running ones spread unevenly over the SMs.

#include <algorithm>

#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "passes/passes.h"
#include "passes/schedule/occupancy.h"

namespace tilescope {
namespace {

// A longer launch would gain nothing that can be measured, and its pointers would lose __restrict__.
constexpr std::int64_t mostBlocks = 8 * typicalSmCount;
constexpr std::int64_t mostIterations = 16;

bool threadsLoadTile(const Stmt& stmt) {
    const auto readsGlobal = [](const Access& a) { return a.reads && a.buffer()->scope == Scope::Global; };
    return (isLoop(stmt, LoopKind::Parallel) || stmt->attrs.text("instruction") == "threads") &&
           std::ranges::any_of(accessesIn({stmt}), readsGlobal);
}

bool rulesOutEarlyStart(const Stmt& stmt) {
    return isCall(stmt, Op::SyncGrid) ||
           (isLoop(stmt, LoopKind::Serial) && asInt(stmt->args[0]).value_or(INT64_MAX) > mostIterations &&
            anyStmt(stmt->body, threadsLoadTile));
}

Kernel overlapLaunch(Kernel kernel, Decisions& decisions) {
    if (asInt(blockCount(kernel)).value_or(INT64_MAX) <= mostBlocks && !anyStmt(kernel.body, rulesOutEarlyStart)) {
        kernel.attrs = kernel.attrs.withFlag("starts_early");
        decisions.push_back({kernel.origin, "launch", "overlaps the end of the kernel before it",
                             "it has few blocks, so starting is a large part of its time"});
    }
    return kernel;
}

Module run(const Module& module, Decisions& decisions) {
    if (!targetOf(module.arch).hasTma) {
        return module;  // both came with Hopper
    }
    return mapKernels(module, [&](const Kernel& kernel) { return overlapLaunch(kernel, decisions); });
}

}  // namespace

const Pass overlapLaunchesPass{"overlap-launches", "Lets a short kernel set itself up while the one before it ends.",
                               run, true};

}  // namespace tilescope
