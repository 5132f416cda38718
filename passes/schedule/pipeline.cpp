// Expects instructions and layouts to be chosen. Leaves no Pipelined loop: each is serial, and has [stages] if it
// stages any load (see pipeline_plan.h and steps.h). Loads are asynchronous and go to a slot of their own, but they
// still stand in their iteration. specialize-warps and prefetch then move them ahead.

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "core/layout/algebra.h"
#include "passes/memory/shared_plan.h"
#include "passes/passes.h"
#include "passes/schedule/occupancy.h"
#include "passes/schedule/pipeline_plan.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

/// `buffer` with a first dimension of `stages` slots. A single slot needs none.
Buffer withSlots(const Buffer& buffer, int stages) {
    BufferNode node = *buffer;
    if (stages > 1) {
        node.shape.insert(node.shape.begin(), stages);
        if (buffer->layout || storageBytes(buffer) % buffer->alignment != 0) {
            const Layout slot = buffer->layout ? *buffer->layout : Layout::rowMajor(shapeOf(buffer));
            node.layout = std::make_shared<Layout>(withStages(slot, stages, bytesOf(buffer->type)));
        }
    }
    return makeBuffer(std::move(node));
}

/// "K" for K_shared.
std::string stemOf(const Buffer& buffer) {
    constexpr std::string_view suffix = "_shared";
    const std::string& name = buffer->name;
    return name.ends_with(suffix) ? name.substr(0, name.size() - suffix.size()) : name;
}

/// The slots of one group. With TMA they form a ring, which goes on turning from one run of a loop to the next,
/// and into any later loop that loads the same buffers.
struct Slots {
    const LoadGroup* group = nullptr;
    int stages = 0;
    ThreadRange role;
    std::string prefix;  // of the names made for it
    std::vector<Buffer> buffers;
    Buffer full;   // a phase completes when the slot's loads have landed
    Buffer empty;  // and when every warp has read them
    Buffer turn;   // how many slots have been claimed so far
    int loops = 0;
};

/// A group, in the loop being rewritten.
struct ActiveGroup {
    const LoadGroup* group;
    const Slots* slots;
    int number;
    Var iteration;
    Expr slot;
    Var phase;
};

bool releasesByWarp(ThreadRange role) {
    return role.begin % warpSize == 0 && role.end % warpSize == 0;
}

class Stager : public Rewriter {
public:
    Stager(const Kernel& kernel, const std::vector<LoopPlan>& plans) : m_kernel(kernel), m_plans(plans) {
        forEachStmt(kernel.body, [&](const Stmt& stmt) {
            if (stmt->kind == StmtKind::Alloc) {
                m_declaredAt[stmt->buffer] = stmt->origin;
            }
        });
        std::size_t groups = 0;
        for (const LoopPlan& plan : plans) {
            groups += plan.groups.size();
        }
        for (const LoopPlan& plan : plans) {
            for (const LoadGroup& group : plan.groups) {
                Slots& slots = slotsFor(plan, group, groups > 1 ? stemOf(group.buffers.front()) + "_" : "");
                ++slots.loops;
                m_slotsOf[&group] = &slots;
            }
        }
    }

    Kernel run() {
        Kernel kernel = m_kernel;
        kernel.body.clear();
        for (const Slots& slots : m_slots) {
            declareRing(slots, kernel.body);
        }
        Block body;
        if (const auto outside = std::ranges::find(m_plans, nullptr, &LoopPlan::loop); outside != m_plans.end()) {
            activate(*outside, {}, body);
        }
        append(body, rewriteBlock(m_kernel.body));
        append(kernel.body, withoutReplacedBuffers(body));
        return kernel;
    }

    Expr rewriteExpr(const Expr& expr) override {
        const Expr rewritten = Rewriter::rewriteExpr(expr);
        const auto staged = m_staged.find(expr->buffer);
        if (staged == m_staged.end()) {
            return rewritten;
        }
        const auto& [buffer, slot] = staged->second;
        Exprs corner = cornerOf(rewritten);
        Exprs extents = extentsOf(rewritten);
        if (buffer->shape.size() > corner.size()) {
            corner.insert(corner.begin(), slot);
            extents.insert(extents.begin(), 1);
        }
        return expr->kind == ExprKind::Load ? load(buffer, corner) : region(buffer, corner, extents);
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        const std::vector<ActiveGroup> active = m_active;  // an inner loop changes the list
        Stmt rewritten = isLoop(stmt, LoopKind::Pipelined) ? stageLoop(stmt, out) : rewriteParts(stmt);
        for (const ActiveGroup& group : active) {
            if (stmt == group.group->loads.front()) {
                claim(group, out);
            }
            if (stmt == group.group->firstUse) {
                out.push_back(await(group));
            }
        }
        const auto loading = std::ranges::find_if(
            active, [&](const ActiveGroup& group) { return std::ranges::count(group.group->loads, stmt) > 0; });
        if (loading != active.end()) {
            fill(*loading, rewritten, stmt == loading->group->loads.back(), out);
            return;
        }
        if ((isCall(stmt, Op::Reduce) || isCall(stmt, Op::Scan)) &&
            rewritten->args[0]->buffer->shape.size() > stmt->args[0]->buffer->shape.size()) {
            rewritten = withAttrs(rewritten, stmt->attrs.with("dim", stmt->attrs.integer("dim") + 1));
        }
        Block code{rewritten};
        for (const ActiveGroup& group : active) {
            if (std::ranges::count(group.group->span, stmt) > 0) {
                code = freeingBeforeJumps(group, code);
            }
        }
        append(out, code);
        for (const ActiveGroup& group : active) {
            if (stmt == group.group->lastUse) {
                append(out, release(group));
            }
        }
    }

private:
    Slots& slotsFor(const LoopPlan& plan, const LoadGroup& group, const std::string& prefix) {
        const auto sameRing = std::ranges::find_if(m_slots, [&](const Slots& other) {
            return other.full && group.transport == Transport::Tma && other.group->buffers == group.buffers &&
                   other.stages == plan.stages && other.role == plan.role;
        });
        if (sameRing != m_slots.end()) {
            return *sameRing;
        }
        Slots& slots = m_slots.emplace_back(Slots{&group, plan.stages, plan.role, prefix});
        for (const Buffer& buffer : group.buffers) {
            slots.buffers.push_back(withSlots(buffer, plan.stages));
        }
        if (group.transport == Transport::Tma) {
            const SourceSpan& span = group.loads.front()->origin.span;
            slots.full = makeBuffer(prefix + "full", DType::MBarrier, Scope::Shared, {plan.stages}, span);
            slots.empty = makeBuffer(prefix + "empty", DType::MBarrier, Scope::Shared, {plan.stages}, span);
            slots.turn = makeBuffer(prefix + "turn", DType::UInt32, Scope::Local, {}, span);
        }
        return slots;
    }

    void declareBuffers(const Slots& slots, Block& out) const {
        for (std::size_t i = 0; i < slots.buffers.size(); ++i) {
            const Origin& origin = m_declaredAt.at(slots.group->buffers[i]);
            const Attrs attrs{{"stages", slots.stages}};
            out.push_back(makeAlloc(origin, slots.buffers[i], attrs.withFlag("ring", slots.full != nullptr)));
        }
    }

    void declareRing(const Slots& slots, Block& out) const {
        if (!slots.full) {
            return;
        }
        if (slots.loops > 1) {
            declareBuffers(slots, out);
        }
        const Origin& origin = slots.group->loads.front()->origin;
        const Attrs ring{{"ring", 1}};
        const int readers = releasesByWarp(slots.role) ? slots.role.size() / warpSize : slots.role.size();
        append(out, {makeAlloc(origin, slots.full, ring.with("arrivals", Shape(slots.stages, 1))),
                     makeAlloc(origin, slots.empty, ring.with("arrivals", Shape(slots.stages, readers))),
                     makeAlloc(origin, slots.turn, ring), makeStore(origin, slots.turn, {}, 0)});
    }

    Block withoutReplacedBuffers(const Block& body) const {
        std::unordered_set<Buffer> unused;
        for (const Slots& slots : m_slots) {
            unused.insert(slots.group->buffers.begin(), slots.group->buffers.end());
        }
        for (const Access& access : accessesIn(body)) {
            unused.erase(storageOf(access.buffer()));
        }
        return mapStmts(body, [&](const Stmt& stmt) {
            return stmt->buffer && unused.contains(storageOf(stmt->buffer)) ? Block{} : Block{stmt};
        });
    }

    void activate(const LoopPlan& plan, const Var& iteration, Block& out) {
        int number = 0;
        for (const LoadGroup& group : plan.groups) {
            const Slots& slots = *m_slotsOf.at(&group);
            if (slots.loops == 1) {
                declareBuffers(slots, out);
            }
            const Expr slot = plan.stages > 1 ? makeVar(slots.prefix + "slot") : Expr(0);
            m_active.push_back({&group, &slots, ++number, iteration, slot, makeVar(slots.prefix + "phase")});
            for (std::size_t i = 0; i < group.buffers.size(); ++i) {
                m_staged[group.buffers[i]] = {slots.buffers[i], slot};
            }
        }
    }

    Stmt stageLoop(const Stmt& loop, Block& out) {
        const LoopPlan& plan = *std::ranges::find(m_plans, loop, &LoopPlan::loop);
        const Expr extent = rewriteExpr(loop->args[0]);
        const auto outer = std::pair(m_active, m_staged);
        activate(plan, loop->vars[0], out);
        Block body = rewriteBlock(loop->body);
        std::tie(m_active, m_staged) = outer;
        const Attrs attrs = loop->attrs.without("num_stages");
        return makeFor(loop->origin, loop->vars[0], extent, std::move(body), LoopKind::Serial,
                       plan.groups.empty() ? attrs : attrs.with("stages", plan.stages));
    }

    static void claim(const ActiveGroup& group, Block& out) {
        const Slots& slots = *group.slots;
        const Origin& origin = group.group->loads.front()->origin;
        const Expr turn = slots.turn ? load(slots.turn, {}) : group.iteration;
        const Expr stages = intImm(turn->type, slots.stages);
        if (slots.stages > 1) {
            out.push_back(makeLet(origin, group.slot, cast(DType::Int32, turn % stages)));
        }
        if (!slots.full) {
            return;
        }
        out.push_back(makeLet(origin, group.phase, cast(DType::Int32, turn / stages % intImm(turn->type, 2))));
        out.push_back(makeStore(origin, slots.turn, {}, turn + intImm(turn->type, 1)));
        // On the first turn this names the phase before the first, which counts as complete.
        const Stmt wait = makeCall(origin, Op::MbarrierWait, {load(slots.empty, {group.slot}), group.phase ^ 1});
        out.push_back(inIssuingThread(group, {marked(wait, Step::Fills, group.number)}));
    }

    static Stmt inIssuingThread(const ActiveGroup& group, Block body) {
        const Origin origin = body.front()->origin;
        return makeRole(origin, {group.slots->role.begin, group.slots->role.begin + 1}, std::move(body));
    }

    static Stmt asynchronous(const ActiveGroup& group, const Stmt& stmt) {
        if (isLoop(stmt, LoopKind::Parallel)) {
            return withAttrs(stmt, stmt->attrs.withFlag("asynchronous"));
        }
        if (!group.slots->full) {
            return makeCall(stmt->origin, Op::AsyncCopy, stmt->args, stmt->attrs.with("instruction", "cp_async"));
        }
        return makeCall(stmt->origin, Op::TmaCopy,
                        {stmt->args[0], stmt->args[1], load(group.slots->full, {group.slot})}, stmt->attrs);
    }

    static void fill(const ActiveGroup& group, const Stmt& loads, bool last, Block& out) {
        Block steps = mapStmts({loads}, [&](const Stmt& stmt) {
            return Block{loadedBuffer(stmt) ? marked(asynchronous(group, stmt), Step::Fills, group.number) : stmt};
        });
        const Buffer& full = group.slots->full;
        if (last) {
            const Stmt issued = full ? makeCall(loads->origin, Op::MbarrierArrive, {load(full, {group.slot})})
                                     : makeCall(loads->origin, Op::CpAsyncCommit);
            steps.push_back(marked(issued, Step::Fills, group.number));
        }
        if (!full) {
            append(out, steps);
        } else if (roleOf(out.back()) && groupOf(out.back()->body.front(), Step::Fills) == group.number) {
            steps.insert(steps.begin(), out.back()->body.begin(), out.back()->body.end());
            out.back() = withBody(out.back(), std::move(steps));
        } else {
            out.push_back(inIssuingThread(group, std::move(steps)));
        }
    }

    static Stmt await(const ActiveGroup& group) {
        const Origin& origin = group.group->firstUse->origin;
        const Buffer& full = group.slots->full;
        return marked(full ? makeCall(origin, Op::MbarrierWait, {load(full, {group.slot}), group.phase})
                           : makeCall(origin, Op::CpAsyncWait, {0}),
                      Step::Awaits, group.number);
    }

    /// One lane arrives for its warp, since the arrivals of 32 would queue up in shared memory.
    Block release(const ActiveGroup& group) const {
        if (!group.slots->empty) {
            return {};
        }
        const Origin& origin = group.group->lastUse->origin;
        const Stmt arrive = marked(makeCall(origin, Op::MbarrierArrive, {load(group.slots->empty, {group.slot})}),
                                   Step::Frees, group.number);
        if (!releasesByWarp(group.slots->role)) {
            return {arrive};
        }
        return {marked(makeCall(origin, Op::SyncWarp, {intImm(DType::UInt32, 0xffffffff)}), Step::Frees, group.number),
                makeIf(origin, eq(m_kernel.threadIndex % warpSize, 0), {arrive})};
    }

    /// A slot that has been claimed must be waited for and given back, however the iteration ends.
    Block freeingBeforeJumps(const ActiveGroup& group, const Block& block) const {
        Block out;
        for (const Stmt& stmt : block) {
            if (isLoopJump(stmt)) {
                out.push_back(await(group));
                append(out, release(group));
            }
            out.push_back(stmt->kind == StmtKind::If ? withBodies(stmt, freeingBeforeJumps(group, stmt->body),
                                                                  freeingBeforeJumps(group, stmt->orElse))
                                                     : stmt);
        }
        return out;
    }

    const Kernel& m_kernel;
    const std::vector<LoopPlan>& m_plans;
    std::unordered_map<Buffer, Origin> m_declaredAt;
    std::deque<Slots> m_slots;
    std::unordered_map<const LoadGroup*, const Slots*> m_slotsOf;
    std::vector<ActiveGroup> m_active;
    std::unordered_map<Buffer, std::pair<Buffer, Expr>> m_staged;  // its replacement, and the slot
};

std::int64_t stagedBytes(const LoopPlan& plan) {
    std::int64_t bytes = 0;
    for (const LoadGroup& group : plan.groups) {
        for (const Buffer& buffer : group.buffers) {
            bytes += storageBytes(buffer) * plan.stages;
        }
    }
    return bytes;
}

/// Takes stages from the largest loop until the kernel fits. When the stages that a loop asks for are over the
/// limit by themselves, or nothing helps, the plans stay as they are, and plan-shared-memory reports the sizes.
std::vector<LoopPlan> fitted(const Kernel& kernel, const std::vector<LoopPlan>& wanted, const Target& target) {
    std::vector<LoopPlan> plans = wanted;
    while (estimateSharedBytes(Stager(kernel, plans).run()) > target.sharedBytesPerBlock) {
        LoopPlan& largest = *std::ranges::max_element(plans, {}, stagedBytes);
        if (largest.groups.empty() || stagedBytes(largest) > target.sharedBytesPerBlock) {
            return wanted;
        }
        if (--largest.stages > 0) {
            continue;
        }
        for (const LoadGroup& group : std::exchange(largest.groups, {})) {
            for (const Buffer& buffer : group.buffers) {
                largest.synchronous.push_back({buffer, group.loads.front(), "shared memory has no room to stage it"});
            }
        }
    }
    return plans;
}

/// How many blocks fit an SM if rings never share their space, as under a producer that goes on to the next tile.
int blocksWithOwnRings(const Kernel& kernel, const std::vector<LoopPlan>& plans, const Target& target) {
    Kernel staged = Stager(kernel, plans).run();
    const Block body = staged.body;
    forEachStmt(body, [&](const Stmt& stmt) {
        if (stmt->kind == StmtKind::Alloc && stmt->attrs.flag("ring") && stmt->attrs.has("stages")) {
            const Stmt use =
                makeCall(stmt->origin, Op::Fill, {wholeRegion(stmt->buffer), constant(stmt->buffer->type, 0)});
            staged.body.insert(staged.body.begin(), use);
            staged.body.push_back(use);
        }
    });
    return blocksPerSm(estimateSharedBytes(staged), target);
}

/// Where TMA fills a pipeline, the loads before and after it go ahead too, if shared memory has room for that.
void addLoadsOutsideLoops(const Kernel& kernel, std::vector<LoopPlan>& plans, const Target& target,
                          Decisions& decisions) {
    const bool hasRing = std::ranges::any_of(plans, [&](const LoopPlan& plan) {
        return plan.role.size() == kernel.threads &&
               std::ranges::count(plan.groups, Transport::Tma, &LoadGroup::transport) > 0;
    });
    if (!hasRing || mayReturn(kernel.body)) {
        return;
    }
    std::vector<LoopPlan> more = plans;
    const LoopPlan& outside = more.emplace_back(planLoadsOutsideLoops(kernel));
    if (outside.groups.empty()) {
        return;
    }
    const int wanted = estimateRegisters(kernel) <= registersAvailable(kernel.threads, 2) ? 2 : 1;
    const bool fits =
        blocksWithOwnRings(kernel, more, target) >= std::clamp(blocksWithOwnRings(kernel, plans, target), 1, wanted);
    for (const LoadGroup& group : outside.groups) {
        for (const Stmt& load : group.loads) {
            decisions.push_back({load->origin, loadedBuffer(load)->name,
                                 fits ? "loaded ahead, into a ring of one slot" : "loaded where the source has it",
                                 fits ? "" : "other buffers need its space"});
        }
    }
    if (fits) {
        plans = std::move(more);
    }
}

void report(const LoopPlan& plan, const Target& target, Decisions& decisions) {
    const std::int64_t asked = plan.loop->attrs.integer("num_stages");
    const std::string reason = plan.stages == asked
                                   ? ""
                                   : fmt::format(
                                         "{} stages would not fit beside the other buffers in "
                                         "the {} that {} gives a block",
                                         asked, describeBytes(target.sharedBytesPerBlock), target.name);
    for (const LoadGroup& group : plan.groups) {
        for (const Buffer& buffer : group.buffers) {
            const auto load =
                std::ranges::find_if(group.loads, [&](const Stmt& stmt) { return writes({stmt}, buffer); });
            decisions.push_back({(*load)->origin, buffer->name,
                                 fmt::format("{} stage{}, {} to {}, filled by {}", plan.stages,
                                             plan.stages == 1 ? "" : "s", describeBytes(storageBytes(buffer)),
                                             describeBytes(storageBytes(withSlots(buffer, plan.stages))),
                                             group.transport == Transport::Tma ? "TMA" : "cp.async"),
                                 reason});
        }
    }
    for (const SynchronousLoad& load : plan.synchronous) {
        decisions.push_back({load.load->origin, load.buffer->name, "loaded synchronously", load.reason});
    }
}

Module run(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](const Kernel& source) {
        const Kernel kernel = withPlainLoads(source);
        std::vector<LoopPlan> plans = planPipelines(kernel);
        if (plans.empty()) {
            return source;
        }
        plans = fitted(kernel, plans, targetOf(module.arch));
        for (const LoopPlan& plan : plans) {
            report(plan, targetOf(module.arch), decisions);
        }
        addLoadsOutsideLoops(kernel, plans, targetOf(module.arch), decisions);
        return Stager(kernel, plans).run();
    });
}

}  // namespace

const Pass pipelinePass{"pipeline",
                        "Gives what a pipelined loop loads one slot for each stage, and makes the loads asynchronous.",
                        run, true};

}  // namespace tilescope
