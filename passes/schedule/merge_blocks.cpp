// A small tile loads more for each product than the L2 cache can deliver. Where neighbouring blocks load the same
// operand, one block runs them all in step and loads it once. Every copy and gemm keeps its tile, and the loop its
// stages. Runs before any instruction or layout is chosen.

#include <algorithm>
#include <unordered_set>

#include "core/ir/diagnostic.h"
#include "core/ir/visit.h"
#include "passes/instructions/gemm_parts.h"
#include "passes/memory/shared_plan.h"
#include "passes/passes.h"
#include "passes/schedule/merged_kernel.h"
#include "passes/schedule/occupancy.h"
#include "passes/schedule/pipeline_plan.h"

namespace tilescope {
namespace {

constexpr std::int64_t loadedBytesPerCycle = 64;  // the most that an SM takes in
constexpr std::int64_t fewestBlocks = 3 * typicalSmCount;
constexpr std::int64_t mostAccumulators = 128;  // registers of one thread
constexpr std::int64_t sharedBytesForBarriers = 1024;

bool isGemm(const Stmt& stmt) {
    return isCall(stmt, Op::Gemm);
}

/// The pipelined loop that holds all of the kernel's gemms, if it does nothing but load and multiply.
Stmt productLoop(const Kernel& kernel) {
    const auto multiplies = [](const Stmt& stmt) { return anyStmt({stmt}, isGemm); };
    if (std::ranges::count_if(kernel.body, multiplies) != 1) {
        return nullptr;
    }
    const Stmt& loop = *std::ranges::find_if(kernel.body, multiplies);
    const auto isPlain = [](const Stmt& stmt) {
        return stmt->kind == StmtKind::Let || loadedBuffer(stmt) ||
               (isGemm(stmt) && stmt->args[0]->buffer->scope == Scope::Shared &&
                stmt->args[2]->buffer->scope == Scope::Fragment);
    };
    return isLoop(loop, LoopKind::Pipelined) && loop->attrs.integer("num_stages") > 0 &&
                   std::ranges::all_of(loop->body, isPlain)
               ? loop
               : nullptr;
}

std::int64_t loadedBytes(const Stmt& loop) {
    std::unordered_set<Buffer> buffers;
    std::int64_t bytes = 0;
    for (const Stmt& stmt : loop->body) {
        const Buffer buffer = loadedBuffer(stmt);
        bytes += buffer && buffers.insert(buffer).second ? storageBytes(buffer) : 0;
    }
    return bytes;
}

bool waitsForLoads(const Stmt& loop) {
    return loadedBytes(loop) > loadedBytesPerCycle * tensorCoreCycles(loop->body);
}

/// The epilogue may keep fragments of its own, half as large again.
bool fitsSm(const Kernel& kernel, const Target& target) {
    std::int64_t sharedBytes = sharedBytesForBarriers;
    for (const auto& [buffer, bytes] : expectedSharedBytes(kernel)) {
        sharedBytes += bytes;
    }
    std::int64_t fragmentBytes = 0;
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        const Buffer& buffer = stmt->buffer;
        if (buffer && buffer->scope == Scope::Fragment && !buffer->base) {
            fragmentBytes += product(shapeOf(buffer)) * bytesOf(buffer->type);
        }
    });
    const std::int64_t room =
        std::min(mostAccumulators, registersAvailable(kernel.threads + warpSize, 1) - registersBesideAccumulators);
    return sharedBytes <= target.sharedBytesPerBlock && accumulatorRegisters(kernel) <= room * kernel.threads &&
           fragmentBytes / registerBytes <= room * kernel.threads * 3 / 2;
}

using Counts = std::array<int, 3>;  // of neighbours along each axis

struct Merge {
    Counts counts{1, 1, 1};
    Kernel kernel;
    Stmt loop;
};

/// `merge` with twice the neighbours along the axis that saves most loads, if one saves any and the result fits.
std::optional<Merge> doubled(const Kernel& source, const Merge& merge, const Target& target) {
    std::optional<Merge> best;
    for (int axis = 0; axis < 3; ++axis) {
        if (!isInt(merge.kernel.grid[axis] % 2, 0)) {
            continue;
        }
        Merge candidate{merge.counts, source};
        candidate.counts[axis] *= 2;
        for (int along = 0; along < 3; ++along) {
            if (candidate.counts[along] > 1) {
                candidate.kernel = mergeAlong(candidate.kernel, along, candidate.counts[along]);
            }
        }
        candidate.loop = productLoop(candidate.kernel);
        const std::int64_t toBeat = best ? loadedBytes(best->loop) : 2 * loadedBytes(merge.loop);
        if (candidate.loop && loadedBytes(candidate.loop) < toBeat && fitsSm(candidate.kernel, target)) {
            best = std::move(candidate);
        }
    }
    return best;
}

Decision describe(const Kernel& source, const Stmt& loop, const Merge& merge) {
    std::string along;
    int blocks = 1;
    for (int axis = 0; axis < 3; ++axis) {
        if (merge.counts[axis] > 1) {
            along += fmt::format("{}{} along {}", along.empty() ? "" : " by ", merge.counts[axis],
                                 source.blockIndex[axis]->name);
            blocks *= merge.counts[axis];
        }
    }
    return {loop->origin, "blocks", fmt::format("merged, {}", along),
            fmt::format("the tensor cores would wait for the loads, and an iteration now loads {} in place of {}",
                        describeBytes(loadedBytes(merge.loop)), describeBytes(loadedBytes(loop) * blocks))};
}

Kernel mergeBlocks(const Kernel& source, const Target& target, Decisions& decisions) {
    const Stmt loop = productLoop(source);
    if (!target.hasWgmma || !loop || source.attrs.has("min_blocks") || !canMergeBlocks(source)) {
        return source;
    }
    Merge merge{.kernel = source, .loop = loop};
    while (waitsForLoads(merge.loop) && asInt(blockCount(merge.kernel)).value_or(0) >= 2 * fewestBlocks) {
        std::optional<Merge> wider = doubled(source, merge, target);
        if (!wider) {
            break;
        }
        merge = std::move(*wider);
    }
    if (merge.loop != loop) {
        decisions.push_back(describe(source, loop, merge));
    }
    return merge.kernel;
}

Module run(const Module& module, Decisions& decisions) {
    return mapKernels(module,
                      [&](const Kernel& kernel) { return mergeBlocks(kernel, targetOf(module.arch), decisions); });
}

}  // namespace

const Pass mergeBlocksPass{"merge-blocks",
                           "Runs neighbouring blocks as one, so that a tile they all need is loaded once.", run, true};

}  // namespace tilescope
