// Expects every shared buffer that the kernel will need to be declared. Leaves one arena, `shared_memory`, with
// each of those buffers as a view of it, and its size in the kernel's [shared_bytes].

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/visit.h"
#include "passes/memory/shared_plan.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

std::string describeSize(const SharedAllocation& allocation) {
    if (allocation.stages == 1) {
        return describeBytes(allocation.bytes);
    }
    return fmt::format("{}, in {} stages of {}", describeBytes(allocation.bytes), allocation.stages,
                       describeBytes(allocation.bytes / allocation.stages));
}

[[noreturn]] void failOverLimit(const Kernel& kernel, SharedPlan plan, const Target& target) {
    std::ranges::stable_sort(plan.allocations, std::greater{}, &SharedAllocation::bytes);
    const SharedAllocation& largest = plan.allocations.front();
    Diagnostic diagnostic{
        "shared-memory-limit", largest.origin.span,
        fmt::format("'{}' needs {} bytes of shared memory ({}), and {} gives a block {} ({}); '{}' takes {}",
                    kernel.name, plan.bytes, describeBytes(plan.bytes), target.name, target.sharedBytesPerBlock,
                    describeBytes(target.sharedBytesPerBlock), largest.buffer->name, describeSize(largest))};
    for (const SharedAllocation& other : std::span(plan.allocations).subspan(1)) {
        if (other.buffer->type != DType::MBarrier) {
            diagnostic.notes.push_back(
                {other.origin.span, fmt::format("'{}' takes {}", other.buffer->name, describeSize(other))});
        }
    }
    throw CompileError(std::move(diagnostic));
}

Decision describePlace(const SharedAllocation& allocation, const SharedPlan& plan) {
    constexpr int mostNamed = 6;
    std::string sharers;
    int count = 0;
    for (const SharedAllocation& other : plan.allocations) {
        if (&other != &allocation && other.offset < allocation.offset + allocation.bytes &&
            allocation.offset < other.offset + other.bytes && ++count <= mostNamed) {
            sharers += (sharers.empty() ? "" : ", ") + other.buffer->name;
        }
    }
    sharers += count > mostNamed ? fmt::format(" and {} more", count - mostNamed) : "";
    return {allocation.origin, allocation.buffer->name,
            fmt::format("{} at offset {}", describeBytes(allocation.bytes), allocation.offset),
            sharers.empty() ? "" : fmt::format("shares its space with {}, never live at the same time", sharers)};
}

class ArenaRewriter : public Rewriter {
public:
    ArenaRewriter(const SharedPlan& plan, Buffer arena) : m_plan(plan), m_arena(std::move(arena)) {}

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (stmt->kind != StmtKind::Alloc || stmt->buffer->scope != Scope::Shared) {
            Rewriter::rewriteStmt(stmt, out);
            return;
        }
        const Buffer& buffer = stmt->buffer;
        const auto allocation = std::ranges::find(m_plan.allocations, storageOf(buffer), &SharedAllocation::buffer);
        if (allocation == m_plan.allocations.end()) {
            return;
        }
        BufferNode view = *buffer;
        view.base = m_arena;
        m_buffers[buffer] = makeBuffer(std::move(view));
        const Expr offset = allocation->offset + (buffer->base ? rewriteExpr(stmt->args[0]) : Expr(0));
        out.push_back(withAttrs(makeView(stmt->origin, m_buffers[buffer], offset), stmt->attrs));
    }

private:
    const SharedPlan& m_plan;
    Buffer m_arena;
};

Kernel placeInArena(Kernel kernel, const Target& target, Decisions& decisions) {
    const SharedPlan plan = planSharedMemory(kernel);
    if (plan.bytes > target.sharedBytesPerBlock) {
        failOverLimit(kernel, plan, target);
    }
    BufferNode arena{.name = "shared_memory",
                     .type = DType::UInt8,
                     .scope = Scope::Shared,
                     .shape = {plan.bytes},
                     .span = kernel.origin.span};
    for (const SharedAllocation& allocation : plan.allocations) {
        arena.alignment = std::max(arena.alignment, allocation.buffer->alignment);
        decisions.push_back(describePlace(allocation, plan));
    }
    if (plan.allocations.empty()) {
        kernel.body = ArenaRewriter(plan, nullptr).rewriteBlock(kernel.body);
        return kernel;
    }
    const Buffer buffer = makeBuffer(std::move(arena));
    kernel.body = ArenaRewriter(plan, buffer).rewriteBlock(kernel.body);
    kernel.body.insert(kernel.body.begin(), makeAlloc(kernel.origin, buffer));
    kernel.attrs = kernel.attrs.with("shared_bytes", plan.bytes);
    decisions.push_back({kernel.origin, buffer->name,
                         fmt::format("{} of the {} that {} gives a block", describeBytes(plan.bytes),
                                     describeBytes(target.sharedBytesPerBlock), target.name)});
    return kernel;
}

Module run(const Module& module, Decisions& decisions) {
    return mapKernels(module,
                      [&](const Kernel& kernel) { return placeInArena(kernel, targetOf(module.arch), decisions); });
}

}  // namespace

const Pass planSharedMemoryPass{
    "plan-shared-memory", "Places all shared buffers in one arena; those that are never live together share space.",
    run};

}  // namespace tilescope
