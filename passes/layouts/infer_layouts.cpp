// Expects tile operations with their instructions chosen. Leaves a layout on every fragment and on every Parallel loop
// of constant extents, such that each access is to the thread's own registers. Where a use cannot have that, the
// fragment is copied to shared memory and back around it, or lives there. A fragment whose replicas may differ is
// marked [own_copies]. plan.h decides; this file rewrites.

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/system/lists.h"
#include "passes/common/tile_loops.h"
#include "passes/layouts/bank_conflicts.h"
#include "passes/layouts/plan.h"
#include "passes/memory/shared_plan.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

constexpr std::int64_t largestLoopBound = 1 << 16;

bool touchesFragments(const Stmt& stmt) {
    return anyExpr({stmt}, [](const Expr& expr) { return expr->buffer && expr->buffer->scope == Scope::Fragment; });
}

Stmt makeCopy(const Origin& origin, const Expr& source, const Expr& destination) {
    return makeCall(origin, Op::Copy, {source, destination}, {{"instruction", "threads"}});
}

std::string sizeText(const Buffer& buffer) {
    return describeBytes(product(shapeOf(buffer)) * bytesOf(buffer->type));
}

/// Brings the statements that touch fragments to forms that have a layout: a loop of run-time extent runs to its bound
/// under a test, and a copy to or from a local buffer is per-thread code.
class Normalizer : public AnalyzingRewriter {
public:
    using AnalyzingRewriter::AnalyzingRewriter;

    static bool applies(const Stmt& stmt) {
        const bool irregular =
            isElementwise(stmt) ? isPerThread(stmt) : isLoop(stmt, LoopKind::Parallel) && !asShape(stmt->args);
        return irregular && touchesFragments(stmt);
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (!applies(stmt)) {
            AnalyzingRewriter::rewriteStmt(stmt, out);
        } else if (isElementwise(stmt)) {
            append(out, asLoops(stmt, m_analyzer, m_kernel.implicitGuards));
        } else {
            TileSpace space{stmt->vars, stmt->args, boolImm(true)};
            for (std::size_t dim = 0; dim < space.vars.size(); ++dim) {
                Expr& extent = space.extents[dim];
                const std::int64_t bound = m_analyzer.boundsOf(extent).max;
                if (asInt(extent) || bound > largestLoopBound) {
                    continue;
                }
                if (!isPure(extent)) {
                    out.push_back(
                        makeLet(stmt->origin, makeVar(space.vars[dim]->name + "_extent", extent->type), extent));
                    extent = out.back()->vars[0];
                }
                space.inside = both(space.inside, lt(space.vars[dim], extent));
                extent = std::max<std::int64_t>(bound, 1);
            }
            out.push_back(parallelOver(stmt->origin, space, stmt->body, stmt->attrs));
        }
    }
};

/// Gives each operand whose need is not met a fragment of its own, with copies to and from the user's.
Block separateOperands(const Block& body, const KernelUses& uses, const LayoutPlan& plan, Decisions& decisions) {
    return mapStmts(body, [&](const Stmt& stmt) {
        Block before;
        Block after;
        Exprs args = stmt->args;
        for (const std::size_t unmet : plan.unmetNeeds) {
            const OperandNeed& need = uses.needs[unmet];
            if (need.stmt != stmt) {
                continue;
            }
            const Expr& original = stmt->args[need.operand];
            const Buffer operand = makeBuffer(original->buffer->name + "_operand", original->type, Scope::Fragment,
                                              need.layout.shape(), stmt->origin.span);
            args[need.operand] = wholeRegion(operand);
            before.push_back(makeAlloc(stmt->origin, operand));
            const auto readsIt = [&](const Access& access) { return access.place == original && access.reads; };
            if (std::ranges::any_of(ownAccesses(stmt), readsIt)) {
                before.push_back(makeCopy(stmt->origin, original, args[need.operand]));
            }
            if (need.written) {
                after.push_back(makeCopy(stmt->origin, args[need.operand], original));
            }
            decisions.push_back({stmt->origin, original->buffer->name, fmt::format("converted to '{}'", operand->name),
                                 fmt::format("{} needs another layout: {}", describe(stmt), need.reason)});
        }
        // The copies would overtake an asynchronous gemm. Waiting at once is always allowed.
        before.push_back(before.empty() ? stmt : withAttrs(withArgs(stmt, args), stmt->attrs.without("asynchronous")));
        append(before, after);
        return before;
    });
}

/// True if `stmt` sets every element of `fragment` and reads none.
bool overwrites(const Stmt& stmt, const Buffer& fragment) {
    if (reads({stmt}, fragment)) {
        return false;
    }
    if (isLoop(stmt, LoopKind::Parallel)) {
        const bool jumps = anyStmt(stmt->body, isJump);
        return !jumps && same(stmt->args, fragment->shape) && std::ranges::any_of(stmt->body, [&](const Stmt& inner) {
            return inner->kind == StmtKind::Store && inner->args[0]->buffer == fragment &&
                   inner->args[0]->args == stmt->vars;
        });
    }
    const auto isWhole = [&](const Expr& arg) { return arg->buffer == fragment && isWholeRegion(arg); };
    const auto isConstant = [](const Expr& arg) { return arg->kind != ExprKind::Region || asShape(extentsOf(arg)); };
    return isTileOp(stmt) && std::ranges::any_of(stmt->args, isWhole) && std::ranges::all_of(stmt->args, isConstant);
}

class PlanApplier : public Rewriter {
public:
    PlanApplier(const Kernel& kernel, const KernelUses& uses, const LayoutPlan& plan) : m_kernel(kernel), m_plan(plan) {
        for (const FragmentDeclaration& declared : uses.fragments) {
            if (declared.usedAsLocal) {
                m_usedAsLocals.insert(storageOf(declared.alloc->buffer));
            }
        }
        for (std::size_t i = 0; i < uses.sites.size(); ++i) {
            const SiteUse& use = uses.sites[i];
            if (use.kind == UseKind::Loop) {
                m_loopLayouts[use.stmt] = plan.sites[i].layout;
            } else if (use.sameInAllThreads) {
                m_firstThreads[use.stmt] = use.site.role.begin;
            }
            for (const Buffer& fragment : plan.sites[i].misfits) {
                addOnce(m_conversions[use.anchor], fragment);
            }
        }
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (stmt->kind == StmtKind::Alloc && stmt->buffer->scope == Scope::Fragment) {
            const FragmentPlacement placement = m_plan.propagation.placementOf(stmt->buffer);
            BufferNode node = *stmt->buffer;
            node.layout = placement.layout;
            node.scope = placement.inShared ? Scope::Shared : Scope::Fragment;
            m_buffers[stmt->buffer] = makeBuffer(std::move(node));
        }
        const auto conversions = m_conversions.find(stmt);
        if (conversions == m_conversions.end()) {
            out.push_back(rewriteAlone(stmt));
            return;
        }
        BufferMap homes;
        Block after;
        for (const Buffer& fragment : conversions->second) {
            const Buffer home = homes[fragment] = m_buffers.at(fragment);
            const Buffer shared = m_buffers[fragment] = makeBuffer(fragment->name + "_exchange", fragment->type,
                                                                   Scope::Shared, shapeOf(fragment), stmt->origin.span);
            out.push_back(makeAlloc(stmt->origin, shared));
            if (!overwrites(stmt, fragment)) {
                out.push_back(makeCopy(stmt->origin, wholeRegion(home), wholeRegion(shared)));
            }
            if (writes({stmt}, fragment)) {
                after.push_back(makeCopy(stmt->origin, wholeRegion(shared), wholeRegion(home)));
            }
        }
        out.push_back(rewriteAlone(stmt));
        append(out, after);
        for (const auto& [fragment, home] : homes) {
            m_buffers[fragment] = home;
        }
    }

private:
    Stmt rewriteAlone(const Stmt& stmt) {
        const Stmt rewritten = rewriteParts(stmt);
        if (m_usedAsLocals.contains(stmt->buffer)) {
            return withAttrs(rewritten, stmt->attrs.withFlag("own_copies"));
        }
        if (const auto found = m_loopLayouts.find(stmt); found != m_loopLayouts.end()) {
            return withLoopLayout(rewritten, found->second);
        }
        // In registers each thread updated a copy of its own. In shared memory there is one.
        const auto first = m_firstThreads.find(stmt);
        const bool once = first != m_firstThreads.end() && rewritten->args[0]->buffer->scope == Scope::Shared;
        return once ? makeIf(stmt->origin, eq(m_kernel.threadIndex, first->second), {rewritten}) : rewritten;
    }

    const Kernel& m_kernel;
    const LayoutPlan& m_plan;
    std::unordered_set<Buffer> m_usedAsLocals;
    std::unordered_map<Stmt, LayoutRef> m_loopLayouts;
    std::unordered_map<Stmt, int> m_firstThreads;
    std::unordered_map<Stmt, std::vector<Buffer>> m_conversions;
};

std::string placementText(const FragmentPlan& plan) {
    if (plan.placement.inShared) {
        return fmt::format("moved to shared memory, {}", sizeText(plan.fragment));
    }
    const Layout& layout = *plan.placement.layout;
    const std::int64_t elements = layout.extent(Axis::Register);
    std::string text = fmt::format("{} element{} in each of threads {} to {}", elements, elements == 1 ? "" : "s",
                                   layout.firstThread(), layout.firstThread() + layout.extent(Axis::Thread) - 1);
    return layout.replicas() == 1 ? text : fmt::format("{}, each held by {} threads", text, layout.replicas());
}

void report(const KernelUses& uses, const LayoutPlan& plan, Decisions& decisions) {
    for (const FragmentPlan& fragment : plan.propagation.fragments) {
        decisions.push_back({fragment.origin, fragment.fragment->name, placementText(fragment), fragment.reason,
                             fragment.because ? fragment.because->name : ""});
    }
    for (std::size_t i = 0; i < uses.sites.size(); ++i) {
        const Stmt& stmt = uses.sites[i].stmt;
        const LoopChoice& choice = plan.sites[i];
        for (const Buffer& fragment : choice.misfits) {
            const bool follows = choice.follows && choice.follows != fragment;
            decisions.push_back(
                {stmt->origin, fragment->name,
                 fmt::format("converted through {} of shared memory, with a barrier", sizeText(fragment)),
                 follows ? fmt::format("{} runs where '{}' lives, and those threads hold other elements",
                                       describe(stmt), choice.follows->name)
                         : fmt::format("{} takes elements that cannot be shown to be in its threads' registers",
                                       describe(stmt)),
                 follows ? choice.follows->name : ""});
        }
        for (const Buffer& fragment : choice.spilled) {
            decisions.push_back({stmt->origin, fragment->name, "indexed at run time, so kept in local memory",
                                 fmt::format("the register that {} takes is not a constant", describe(stmt))});
        }
    }
}

Kernel inferKernel(const Module& module, Kernel kernel, Decisions& decisions) {
    if (anyStmt(kernel.body, Normalizer::applies)) {
        kernel = Normalizer(module, kernel).rewriteKernel();
    }
    Decisions operandDecisions;
    KernelUses uses = collectUses(module, kernel);
    LayoutPlan plan = planLayouts(uses);
    for (std::size_t round = 0; !plan.unmetNeeds.empty(); ++round) {
        ensure(round <= uses.needs.size(), "an operand with a fragment of its own gets its layout");
        kernel.body = separateOperands(kernel.body, uses, plan, operandDecisions);
        uses = collectUses(module, kernel);
        plan = planLayouts(uses);
    }
    report(uses, plan, decisions);
    decisions.insert(decisions.end(), operandDecisions.begin(), operandDecisions.end());
    if (!kernel.implicitOrdering && plan.usesSharedMemory()) {
        kernel.implicitOrdering = true;
        decisions.push_back({kernel.origin, "barriers", "inserted, although the source switches that off",
                             "fragments that pass through shared memory need them"});
    }
    kernel.body = PlanApplier(kernel, uses, plan).rewriteBlock(kernel.body);
    return avoidBankConflicts(module, kernel, decisions);
}

Module inferLayouts(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](const Kernel& kernel) { return inferKernel(module, kernel, decisions); });
}

}  // namespace

const Pass inferLayoutsPass{"infer-layouts", "Decides which thread holds each element and runs each iteration.",
                            inferLayouts};

}  // namespace tilescope
