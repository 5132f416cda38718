#include "app/session/analysis/memory_map.h"

#include <algorithm>

#include "app/session/analysis/lineage.h"
#include "core/ir/effects.h"
#include "passes/passes.h"

namespace tilescope {

MemoryMap mapMemory(const Lowering& lowering, std::size_t kernel) {
    const Module& module = snapshotAfter(lowering, guardAccessesPass).module;
    SharedPlan plan = planSharedMemory(module.kernels[kernel]);
    MemoryMap map{.allocations = std::move(plan.allocations),
                  .usedBytes = plan.bytes,
                  .threads = module.kernels[kernel].threads,
                  .arch = module.arch};

    std::ranges::stable_sort(map.allocations, {}, &SharedAllocation::offset);
    std::unordered_map<std::uint32_t, Buffer> used;
    for (const Access& access : accessesIn(module.kernels[kernel].body)) {
        if (access.buffer()->scope == Scope::Shared && access.buffer()->type != DType::MBarrier) {
            used[access.stmt->origin.id] = storageOf(access.buffer());
        }
    }

    // A line comes up again only after some buffer's life has ended, so that two which share space never meet.
    std::vector<int> stepStarts;
    std::size_t sinceLastEnd = 0;
    for (int statement = 0; statement < std::ssize(plan.statements); ++statement) {
        const SourceSpan& span = plan.statements[statement].span;
        const auto isOnLine = [&](const SourceSpan& step) { return step.line == span.line && step.file == span.file; };
        // A producer's statements come after the lives that they belong to, which are counted in the consumer.
        const auto isUsedAlive = [&](const SharedAllocation& one) {
            return one.buffer == used[plan.statements[statement].id] && one.first <= statement && statement <= one.last;
        };
        if (std::ranges::any_of(map.allocations, isUsedAlive) &&
            std::none_of(map.steps.begin() + sinceLastEnd, map.steps.end(), isOnLine)) {
            map.steps.push_back(span);
            stepStarts.push_back(statement);
        }
        const auto endsHere = [&](const SharedAllocation& one) {
            return one.last == statement && one.buffer->type != DType::MBarrier;
        };
        sinceLastEnd = std::ranges::any_of(map.allocations, endsHere) ? map.steps.size() : sinceLastEnd;
    }
    for (SharedAllocation& allocation : map.allocations) {
        const int last =
            static_cast<int>(std::ranges::upper_bound(stepStarts, allocation.last) - stepStarts.begin()) - 1;
        const int first = static_cast<int>(std::ranges::lower_bound(stepStarts, allocation.first) - stepStarts.begin());
        allocation.last = std::max(last, 0);
        allocation.first = std::min(first, allocation.last);
    }
    return map;
}

}  // namespace tilescope
