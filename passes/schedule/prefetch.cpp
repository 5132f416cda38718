// Expects staged loops whose loads, unless a producer has them, still stand in their own iteration. Leaves those
// loads running ahead: a prologue issues the first, and each iteration issues those of a later one.
//
// With n stages, an iteration starts by refilling the slot that the last one read, n - 1 iterations ahead. With one
// stage, each group is refilled right after its last use, so that it loads while the others are in use. So is a ring
// that one warpgroup frees long before its iteration ends, which then runs n iterations ahead.

#include <algorithm>
#include <climits>
#include <map>
#include <utility>

#include "core/arith/analyzer.h"
#include "core/ir/diagnostic.h"
#include "passes/passes.h"
#include "passes/schedule/slice.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

/// The fills and waits of one loop, without those of the staged loops within it.
void collectSteps(const Block& block, std::unordered_set<Stmt>& steps) {
    for (const Stmt& stmt : block) {
        if (groupOf(stmt, Step::Fills) != 0 || groupOf(stmt, Step::Awaits) != 0 || groupOf(stmt, Step::Frees) != 0) {
            steps.insert(stmt);
        } else if (!isStagedLoop(stmt)) {
            collectSteps(stmt->body, steps);
            collectSteps(stmt->orElse, steps);
        }
    }
}

/// One iteration's worth of `block` as straight branches. A break sets `stopped`.
Block withoutJumps(const Block& block, const Buffer& stopped) {
    Block out;
    for (auto next = block.begin(); next != block.end();) {
        const Stmt& stmt = *next++;
        if (!jumpsOut(stmt)) {
            out.push_back(stmt);
            continue;
        }
        const auto followedByRest = [&](Block branch) {
            append(branch, duplicate(Block(next, block.end())));
            return withoutJumps(branch, stopped);
        };
        if (stmt->kind == StmtKind::If) {
            out.push_back(withBodies(stmt, followedByRest(stmt->body), followedByRest(stmt->orElse)));
        } else if (stmt->kind == StmtKind::Break) {
            out.push_back(makeStore(stmt->origin, stopped, {}, boolImm(true)));
        }
        break;
    }
    return out;
}

/// Loads that are issued together.
struct Batch {
    bool byCpAsync = false;
    Block fills;
    Block code;                  // that issues them for the loop's own iteration
    Buffer stopped;              // set once the code has met a break
    int distance = 1;            // in iterations
    std::size_t waitBefore = 0;  // positions in the loop's body
    std::size_t issueBefore = 0;
};

class LoopSkewer {
public:
    LoopSkewer(const Stmt& loop, const Kernel& kernel, ThreadRange role)
        : m_loop(loop), m_kernel(kernel), m_role(role), m_stages(static_cast<int>(loop->attrs.integer("stages"))) {
        collectSteps(loop->body, m_steps);
        formBatches();
    }

    bool hasLoads() const { return !m_batches.empty(); }
    int distance() const { return std::ranges::max(m_batches, {}, &Batch::distance).distance; }

    /// `waits` go between the prologue and the loop, unless the loads need what they wait for.
    void rewrite(Block waits, Block& out) {
        const Slice loads = sliceOf({m_loop}, [](const Stmt& stmt) { return groupOf(stmt, Step::Fills) != 0; });
        if (std::ranges::any_of(loads.inputs, [](const Access& in) { return in.buffer()->scope == Scope::Shared; })) {
            append(out, std::exchange(waits, {}));
        }
        m_extent = m_loop->args[0];
        if (!isPure(m_extent)) {
            out.push_back(makeLet(origin(), makeVar("count", m_extent->type), m_extent));
            m_extent = out.back()->vars[0];
        }
        for (Batch& batch : m_batches) {
            detach(batch, out);
        }
        out.push_back(prologue());
        append(out, waits);
        out.push_back(withBody(withArgs(m_loop, {m_extent}), steadyState()));
        if (std::ranges::any_of(m_batches, &Batch::byCpAsync)) {
            out.push_back(makeCall(origin(), Op::CpAsyncWait, {0}));
        }
    }

private:
    const Origin& origin() const { return m_loop->origin; }

    void formBatches() {
        constexpr int allCpAsyncs = INT_MAX;  // with several stages they share one commit, which comes last
        std::map<int, Batch> batches;
        forEachStmt(m_loop->body, [&](const Stmt& stmt) {
            const int group = groupOf(stmt, Step::Fills);
            if (group != 0 && m_steps.contains(stmt) && !isCall(stmt, Op::CpAsyncCommit)) {
                Batch& batch = batches[m_stages > 1 && isCpAsyncStep(stmt) ? allCpAsyncs : group];
                batch.byCpAsync = isCpAsyncStep(stmt);
                batch.fills.push_back(stmt);
            }
        });
        for (auto& [group, batch] : batches) {
            Batch early = batch;
            placeAroundUses(early, group);
            early.distance = m_stages;
            batch.distance = m_stages - 1;
            if (m_stages == 1 || isFreedEarly(early)) {
                batch = std::move(early);
            }
            m_batches.push_back(std::move(batch));
        }
        std::ranges::stable_sort(m_batches, {}, &Batch::issueBefore);
    }

    /// With a second warpgroup, the first thread would stand waiting for that one to free the slot too.
    bool isFreedEarly(const Batch& batch) const {
        const Block& body = m_loop->body;
        const auto isGemm = [](const Stmt& stmt) { return isCall(stmt, Op::Gemm); };
        const auto freed = body.begin() + static_cast<std::ptrdiff_t>(batch.issueBefore);
        const auto nextGemm = std::find_if(freed, body.end(), isGemm);
        return !batch.byCpAsync && m_role.size() <= warpgroupSize && nextGemm != body.end() &&
               std::any_of(body.begin(), freed, isGemm) &&
               std::any_of(
                   freed, nextGemm,
                   [](const Stmt& stmt) { return isLoop(stmt, LoopKind::Parallel) && !takes(stmt, Step::Fills); }) &&
               std::ranges::none_of(body, [](const Stmt& stmt) { return jumpsOut(stmt, StmtKind::Continue); });
    }

    void placeAroundUses(Batch& batch, int group) const {
        const Block& body = m_loop->body;
        const auto takesStep = [&](std::size_t position, Step step) {
            return anyStmt({body[position]},
                           [&](const Stmt& s) { return m_steps.contains(s) && groupOf(s, step) == group; });
        };
        const std::vector<Access> filled = accessesIn(batch.fills);
        for (std::size_t i = body.size(); i-- > 0;) {
            const bool uses = takesStep(i, Step::Frees) || std::ranges::any_of(filled, [&](const Access& access) {
                                  return access.writes && touches({body[i]}, access.buffer());
                              });
            batch.issueBefore = std::max(batch.issueBefore, uses ? i + 1 : 0);
            batch.waitBefore = takesStep(i, Step::Awaits) ? i : batch.waitBefore;
        }
        // A use that is itself asynchronous goes on until some later wait.
        if (batch.byCpAsync && anyStmt(body, [](const Stmt& stmt) {
                return isCall(stmt, Op::WgmmaWait) || isCall(stmt, Op::TmaWait) ||
                       (isCall(stmt, Op::Gemm) && stmt->attrs.flag("asynchronous"));
            })) {
            batch.issueBefore = body.size();
        }
    }

    /// Gives the batch its own copy of each variable that its code changes, declared in `out`.
    void detach(Batch& batch, Block& out) const {
        const auto isFill = [&](const Stmt& stmt) { return std::ranges::count(batch.fills, stmt) > 0; };
        Slice slice = sliceOf(m_loop->body, isFill);
        if (batch.byCpAsync && !obstacleToRunningAhead(slice, m_loop, m_kernel).empty()) {
            slice = sliceOf(m_loop->body, isFill, Breaks::Ignore);
        }
        if (std::ranges::any_of(slice.code, [](const Stmt& stmt) { return jumpsOut(stmt, StmtKind::Break); })) {
            batch.stopped = makeBuffer("stopped", DType::Bool, Scope::Local, {}, origin().span);
            append(out, {makeAlloc(origin(), batch.stopped), makeStore(origin(), batch.stopped, {}, boolImm(false))});
        }
        BufferMap copies;
        for (const Access& access : accessesIn(slice.code)) {
            const Buffer& variable = access.buffer();
            if (access.writes && variable->scope == Scope::Local && !copies.contains(variable) &&
                !anyStmt(slice.code, [&](const Stmt& stmt) { return stmt->buffer == variable; })) {
                copies[variable] = declareCopy(variable, out);
            }
        }
        batch.code = mapStmts(withoutJumps(replaceBuffers(slice.code, copies), batch.stopped), [](const Stmt& stmt) {
            const int group = groupOf(stmt, Step::Fills);
            return Block{group == 0 ? stmt : marked(unmarked(stmt, Step::Fills), Step::Prefetches, group)};
        });
    }

    Buffer declareCopy(const Buffer& variable, Block& out) const {
        const Shape shape = shapeOf(variable);
        Buffer copy = makeBuffer(variable->name + "_ahead", variable->type, Scope::Local, shape, variable->span);
        Exprs indices;
        while (indices.size() < shape.size()) {
            indices.push_back(makeVar("i"));
        }
        Stmt assignment = makeStore(origin(), copy, indices, load(variable, indices));
        for (std::size_t dim = shape.size(); dim-- > 0;) {
            assignment = makeFor(origin(), indices[dim], shape[dim], {assignment}, LoopKind::Unrolled);
        }
        append(out, {makeAlloc(origin(), copy), assignment});
        return copy;
    }

    /// cp.async commits a group even when there is nothing to load, so that its waits can count.
    void issue(const Batch& batch, const Expr& iteration, Block& out) const {
        const Var& counter = m_loop->vars[0];
        Expr exists = lt(iteration, m_extent);
        if (batch.stopped) {
            exists = both(exists, negate(load(batch.stopped, {})));
        }
        const Var ahead =
            iteration->kind == ExprKind::Variable ? iteration : makeVar(counter->name + "_ahead", counter->type);
        Block code = duplicate(batch.code, {{counter, ahead}});
        if (ahead != iteration) {
            code.insert(code.begin(), makeLet(origin(), ahead, iteration));
        }
        out.push_back(makeIf(origin(), exists, std::move(code)));
        if (batch.byCpAsync) {
            const int group = groupOf(batch.fills.front(), Step::Fills);
            out.push_back(marked(makeCall(origin(), Op::CpAsyncCommit), Step::Prefetches, group));
        }
    }

    Stmt prologue() const {
        const Var iteration = makeVar(m_loop->vars[0]->name, m_loop->vars[0]->type);
        Block body;
        for (const Batch& batch : m_batches) {
            Block first;
            issue(batch, iteration, first);
            const Expr isDue = lt(iteration, intImm(iteration->type, batch.distance));
            append(body, batch.distance == distance() ? first : Block{makeIf(origin(), isDue, first)});
        }
        return makeFor(origin(), iteration, intImm(iteration->type, distance()), std::move(body));
    }

    /// The groups committed after the batch's own, by the time that it is needed.
    Stmt waitFor(const Batch& batch) const {
        std::int64_t younger = m_stages - 2;
        if (m_stages == 1) {
            younger = 0;
            for (const Batch& other : m_batches) {
                younger += other.byCpAsync ? int{&other > &batch} + int{other.issueBefore <= batch.waitBefore} : 0;
            }
        }
        return marked(makeCall(origin(), Op::CpAsyncWait, {younger}), Step::Awaits,
                      groupOf(batch.fills.front(), Step::Fills));
    }

    Block steadyState() const {
        Block body;
        for (std::size_t i = 0; i <= m_loop->body.size(); ++i) {
            // With several stages the wait comes first, so that one barrier serves both it and the refill.
            for (const Batch& batch : m_batches) {
                if (batch.byCpAsync && m_stages > 1 && i == 0) {
                    body.push_back(waitFor(batch));
                }
            }
            for (const Batch& batch : m_batches) {
                if (batch.issueBefore == i) {
                    issue(batch, m_loop->vars[0] + batch.distance, body);
                }
            }
            for (const Batch& batch : m_batches) {
                if (batch.byCpAsync && m_stages == 1 && batch.waitBefore == i) {
                    body.push_back(waitFor(batch));
                }
            }
            if (i < m_loop->body.size()) {
                body.push_back(m_loop->body[i]);
            }
        }
        return withoutStatements(body, [&](const Stmt& stmt) {
            return m_steps.contains(stmt) && (groupOf(stmt, Step::Fills) != 0 || isCpAsyncStep(stmt));
        });
    }

    const Stmt& m_loop;
    const Kernel& m_kernel;
    ThreadRange m_role;
    int m_stages;
    Expr m_extent;
    std::unordered_set<Stmt> m_steps;
    std::vector<Batch> m_batches;  // in the order in which an iteration issues them
};

class Prefetcher : public AnalyzingRewriter {
public:
    Prefetcher(const Module& module, const Kernel& kernel, Decisions& decisions)
        : AnalyzingRewriter(module, kernel), m_decisions(decisions) {}

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        AnalyzingRewriter::rewriteStmt(stmt, out);
        if (!isStagedLoop(stmt) || m_role.begin == m_kernel.attrs.integer("producer_thread", -1)) {
            return;
        }
        const Stmt loop = out.back();
        LoopSkewer skewer(loop, m_kernel, m_role);
        if (!skewer.hasLoads()) {
            return;
        }
        const std::string subject = "loop " + loop->vars[0]->name;
        if (loop->attrs.integer("stages") == 1 &&
            std::ranges::any_of(loop->body, [](const Stmt& part) { return jumpsOut(part, StmtKind::Continue); })) {
            m_decisions.push_back({loop->origin, subject, "loads stay in their own iteration",
                                   "a single slot is refilled after its last use, which `continue` would skip"});
            return;
        }
        out.pop_back();
        // The first loads need not wait for the tiles that were loaded before the loop.
        const auto awaits =
            std::find_if(out.rbegin(), out.rend(), [](const Stmt& s) { return groupOf(s, Step::Awaits) == 0; }).base();
        const Block waits(awaits, out.end());
        out.erase(awaits, out.end());
        skewer.rewrite(waits, out);
        m_decisions.push_back({loop->origin, subject,
                               fmt::format("loads run up to {} iteration{} ahead", skewer.distance(),
                                           skewer.distance() == 1 ? "" : "s")});
    }

private:
    Decisions& m_decisions;
};

Module run(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](const Kernel& kernel) {
        return anyStmt(kernel.body, isStagedLoop) ? Prefetcher(module, kernel, decisions).rewriteKernel() : kernel;
    });
}

}  // namespace

const Pass prefetchPass{
    "prefetch", "Issues the staged loads that no producer took some iterations before they are needed.", run, true};

}  // namespace tilescope
