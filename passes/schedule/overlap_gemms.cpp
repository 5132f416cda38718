// Expects staged loops with their loads moved ahead. Keeps the tensor cores busy across iterations, in one of two ways.
//
// In a loop that only multiplies, an iteration's gemms stay in flight while the next issues its own.
//
// In a loop that computes between two gemms, as attention does, the second gemm is put off until the next iteration
// has issued its first, and runs under that iteration's arithmetic.
//
// Either way a slot is given back, or refilled, one iteration later than it was.

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "passes/memory/shared_accesses.h"
#include "passes/passes.h"
#include "passes/schedule/occupancy.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

bool isWgmma(const Stmt& stmt) {
    return isCall(stmt, Op::Gemm) && stmt->attrs.text("instruction") == "wgmma" && !stmt->attrs.flag("asynchronous");
}

bool holdsWgmma(const Stmt& stmt) {
    return anyStmt({stmt}, isWgmma);
}

Stmt asynchronous(const Stmt& gemm) {
    return withAttrs(gemm, gemm->attrs.withFlag("asynchronous"));
}

bool isStep(const Stmt& stmt) {
    return takes(stmt, Step::Fills) || takes(stmt, Step::Prefetches) || takes(stmt, Step::Awaits) ||
           takes(stmt, Step::Frees);
}

/// A statement whose effects go beyond the memory that it names, such as a barrier of the user's.
bool ordersOthers(const Stmt& stmt) {
    if (stmt->kind != StmtKind::Call) {
        return isJump(stmt) || isStagedLoop(stmt);
    }
    return !isStep(stmt) && !isCall(stmt, Op::Assume) && !isCall(stmt, Op::Atomic) &&
           (!isTileOp(stmt) || unitOf(stmt) != AccessUnit::Thread);
}

/// True if `a` and `b` must keep their order because of what they read, write or declare.
bool dependent(const Stmt& a, const Stmt& b) {
    if (a->kind == StmtKind::Let && usesVar({b}, a->vars[0])) {
        return true;
    }
    if (a->buffer && (touches({b}, a->buffer) || b->buffer)) {
        return true;
    }
    return std::ranges::any_of(accessesIn({a}), [&](const Access& access) {
        return access.writes ? touches({b}, access.buffer()) : writes({b}, access.buffer());
    });
}

/// The first statement of `block` that cannot run while `gemm` is in flight.
Stmt firstClash(const Block& block, const Stmt& gemm) {
    for (const Stmt& stmt : block) {
        // Fills go to another slot, and wgmma may queue up on one accumulator.
        if (groupOf(stmt, Step::Fills) != 0 || groupOf(stmt, Step::Prefetches) != 0 ||
            (isWgmma(stmt) && same(stmt->args[2], gemm->args[2]))) {
            continue;
        }
        if (ordersOthers(stmt) || dependent(gemm, withBodies(stmt, {}, {}))) {
            return stmt;
        }
        for (const Block* inner : {&stmt->body, &stmt->orElse}) {
            if (Stmt clash = firstClash(*inner, gemm)) {
                return clash;
            }
        }
    }
    return nullptr;
}

std::string describeClash(const Stmt& clash, const Stmt& gemm) {
    return fmt::format("line {} needs the gemm of line {} to have finished", clash->origin.span.line,
                       gemm->origin.span.line);
}

/// Code that one iteration leaves for the next to run. The variables that it uses are carried over in locals.
class Postponed {
public:
    Postponed(const Stmt& loop, const Block& code) : m_origin(code.front()->origin) {
        forEachStmt({loop}, [&](const Stmt& stmt) {
            for (const Var& var : stmt->vars) {
                if (usesVar(code, var)) {
                    const Buffer last = makeBuffer("last_" + var->name, var->type, Scope::Local, {}, m_origin.span);
                    m_values[var] = load(last, {});
                    append(declarations, {makeAlloc(m_origin, last), makeStore(m_origin, last, {}, 0)});
                    saves.push_back(makeStore(m_origin, last, {}, var));
                }
            }
        });
        append(declarations, {makeAlloc(m_origin, m_pending), makeStore(m_origin, m_pending, {}, boolImm(false))});
        saves.push_back(makeStore(m_origin, m_pending, {}, boolImm(true)));
    }

    /// Runs `part` of the code if an iteration has left it.
    Stmt ifPending(const Block& part, Block otherwise = {}) const {
        return makeIf(m_origin, load(m_pending, {}), duplicate(part, m_values), std::move(otherwise));
    }

    Block declarations;  // for before the loop
    Block saves;         // for where the code stood

private:
    Origin m_origin;
    Buffer m_pending = makeBuffer("pending", DType::Bool, Scope::Local, {}, m_origin.span);
    VarMap m_values;
};

/// The first way: for a loop that only multiplies.
class GemmsInFlight {
public:
    explicit GemmsInFlight(const Stmt& loop) : m_loop(loop), m_gemms(blockOfGemms(loop->body)) {}

    std::string obstacle() const {
        const bool byCpAsync = anyStmt(m_loop->body, [](const Stmt& stmt) { return isCall(stmt, Op::CpAsyncWait); });
        if (!m_gemms || (m_gemms != &m_loop->body && byCpAsync)) {
            return "its gemms do not run once in every iteration";
        }
        for (const Stmt& gemm : *m_gemms) {
            if (const Stmt clash = isWgmma(gemm) ? firstClash(m_loop->body, gemm) : nullptr) {
                return describeClash(clash, gemm);
            }
        }
        return "";
    }

    Block rewrite() {
        Block body = rewriteBlock(m_loop->body);
        // A refill waits for the slot that the previous iteration's gemms read.
        std::ranges::stable_partition(body, [](const Stmt& stmt) { return !takes(stmt, Step::Prefetches); });
        Block out = m_before;
        append(out, {withBody(m_loop, std::move(body)), makeCall(m_loop->origin, Op::WgmmaWait, {0})});
        append(out, m_after);
        return out;
    }

private:
    /// The block that holds all the gemms of `body`: the body itself, or one branch of a condition.
    static const Block* blockOfGemms(const Block& body) {
        if (std::ranges::all_of(body, [](const Stmt& stmt) { return isWgmma(stmt) || !holdsWgmma(stmt); })) {
            return &body;
        }
        const Stmt& first = *std::ranges::find_if(body, holdsWgmma);
        const bool oneBranch = std::ranges::count_if(body, holdsWgmma) == 1 && first->kind == StmtKind::If &&
                               !roleOf(first) && !anyStmt(first->orElse, isWgmma);
        return oneBranch ? blockOfGemms(first->body) : nullptr;
    }

    Block rewriteBlock(const Block& block) {
        if (&block == m_gemms) {
            return rewriteGemms(block);
        }
        Block out;
        for (const Stmt& stmt : block) {
            out.push_back(holdsWgmma(stmt) ? withBody(stmt, rewriteBlock(stmt->body)) : stmt);
        }
        return out;
    }

    Block rewriteGemms(const Block& block) {
        Block out;
        Block releases;
        int gemms = 0;
        for (const Stmt& stmt : block) {
            gemms += isWgmma(stmt) ? 1 : 0;
            (gemms > 0 && takes(stmt, Step::Frees) ? releases : out)
                .push_back(isWgmma(stmt) ? asynchronous(stmt) : stmt);
        }
        out.push_back(makeCall(m_loop->origin, Op::WgmmaWait, {gemms}));
        if (!releases.empty()) {
            const Postponed postponed(m_loop, releases);
            m_before = postponed.declarations;
            out.push_back(postponed.ifPending(releases));
            append(out, postponed.saves);
            m_after = {postponed.ifPending(releases)};
        }
        return out;
    }

    const Stmt& m_loop;
    const Block* m_gemms;
    Block m_before;
    Block m_after;
};

/// The second way: for a loop that computes between its first gemms and its last.
class LastGemmPutOff {
public:
    explicit LastGemmPutOff(const Stmt& loop) : m_loop(loop) {
        const Block& body = loop->body;
        const auto isFree = [](const Stmt& stmt) { return takes(stmt, Step::Frees); };
        const auto tail = std::find_if_not(body.rbegin(), body.rend(), isFree).base();
        const auto first = std::ranges::find_if(body, isWgmma);
        const auto middle = std::find_if(first, tail, [](const Stmt& stmt) { return !isWgmma(stmt) && !isStep(stmt); });
        if (first >= tail || middle == tail || !isWgmma(tail[-1])) {
            return;
        }
        m_head.assign(body.begin(), first);
        m_firstGemms.assign(first, middle);
        m_last = tail[-1];
        m_lastReleases.assign(tail, body.end());
        std::for_each(middle, tail - 1,
                      [&](const Stmt& stmt) { (mustFollowLast(stmt) ? m_late : m_early).push_back(stmt); });
    }

    bool applies() const { return std::ranges::any_of(m_early, isCollective); }

    std::string obstacle(const Kernel& kernel) const {
        if (takes(m_loop, Step::Fills) || takes(m_loop, Step::Prefetches)) {
            return "the threads that compute also refill the slots";
        }
        for (const Stmt& stmt : m_loop->body) {
            if (anyStmt({stmt}, ordersOthers) || (stmt->buffer && touches({m_last}, stmt->buffer))) {
                return describeClash(stmt, m_last);
            }
        }
        for (const Block* before : {&m_head, &m_firstGemms}) {
            for (const Stmt& stmt : *before) {
                if (dependent(m_last, stmt)) {
                    return describeClash(stmt, m_last);
                }
            }
        }
        if (m_loop->attrs.integer("stages") < 3 && touches(m_firstGemms, m_last->args[1]->buffer)) {
            return fmt::format("both slots of {} would be in use at once", m_last->args[1]->buffer->name);
        }
        if (estimateRegisters(kernel) > registersOfConsumers(kernel)) {
            return "the registers would not hold the operands of both gemms at once";
        }
        return "";
    }

    Block rewrite() const {
        Block tail{m_last};
        append(tail, m_lastReleases);
        const Postponed postponed(m_loop, tail);
        const Origin& origin = m_last->origin;
        Block body = m_head;
        Block releases;
        for (const Stmt& stmt : m_firstGemms) {
            (takes(stmt, Step::Frees) ? releases : body).push_back(isWgmma(stmt) ? asynchronous(stmt) : stmt);
        }
        body.push_back(postponed.ifPending({asynchronous(m_last)}, {makeCall(origin, Op::WgmmaCommit)}));
        body.push_back(makeCall(m_firstGemms.front()->origin, Op::WgmmaWait, {1}));
        append(body, releases);
        append(body, m_early);
        body.push_back(makeCall(origin, Op::WgmmaWait, {0}));
        if (!m_lastReleases.empty()) {
            body.push_back(postponed.ifPending(m_lastReleases));
        }
        append(body, m_late);
        append(body, postponed.saves);

        Block out = postponed.declarations;
        append(out, {withBody(m_loop, std::move(body)), postponed.ifPending(tail)});
        return out;
    }

private:
    /// The wait for the last gemm's operand goes early on purpose. It is a branch, and without one there ptxas moves
    /// the wait for the gemm in flight up to before the arithmetic.
    bool mustFollowLast(const Stmt& stmt) const {
        return dependent(m_last, stmt) || holdsWgmma(stmt) || takes(stmt, Step::Frees) ||
               std::ranges::any_of(
                   m_late, [&](const Stmt& late) { return takes(late, Step::Awaits) || dependent(late, stmt); });
    }

    const Stmt& m_loop;
    Block m_head;
    Block m_firstGemms;  // with their waits and releases
    Block m_early;       // the work that can run under the previous iteration's last gemm
    Block m_late;
    Stmt m_last;
    Block m_lastReleases;
};

/// When another block's gemms fill the gaps anyway, a short ring gains more from getting each slot back at once.
bool sharesSmOnShortRing(const Stmt& loop, const Kernel& kernel) {
    constexpr int shortRing = 3;
    return kernel.attrs.integer("min_blocks") > 1 && loop->attrs.integer("stages") <= shortRing &&
           asInt(blockCount(kernel)).value_or(INT64_MAX) > typicalSmCount;
}

/// So does a ring whose other slots are multiplied before a load can land, if a second warpgroup fills the gaps.
bool outrunsItsLoads(const Stmt& loop, const Kernel& kernel) {
    constexpr int loadCycles = 700;  // from freeing a slot until TMA has refilled it from the L2 cache
    return kernel.attrs.integer("producer_thread") >= 2 * warpgroupSize &&
           (loop->attrs.integer("stages") - 1) * tensorCoreCycles(loop->body) < loadCycles;
}

Block overlap(const Stmt& loop, const Kernel& kernel, Decisions& decisions) {
    if (!isStagedLoop(loop) || !holdsWgmma(loop)) {
        return {loop};
    }
    const std::string subject = "loop " + loop->vars[0]->name;
    GemmsInFlight inFlight(loop);
    const LastGemmPutOff putOff(loop);
    std::string obstacle = "its one slot must be free before the next load";
    if (loop->attrs.integer("stages") > 1) {
        obstacle = inFlight.obstacle();
        if (obstacle.empty() && sharesSmOnShortRing(loop, kernel)) {
            obstacle = "other blocks on the SM keep the tensor cores busy, and a slot freed sooner is refilled sooner";
        } else if (obstacle.empty() && outrunsItsLoads(loop, kernel)) {
            obstacle = "the warpgroups keep the tensor cores busy in turn, and a slot freed sooner is refilled sooner";
        } else if (obstacle.empty()) {
            decisions.push_back({loop->origin, subject, "an iteration's gemms stay in flight through the next"});
            return inFlight.rewrite();
        } else if (putOff.applies()) {
            obstacle = putOff.obstacle(kernel);
        }
    }
    if (obstacle.empty()) {
        decisions.push_back({loop->origin, subject, "the last gemm runs under the next iteration's arithmetic"});
        return putOff.rewrite();
    }
    decisions.push_back({loop->origin, subject, "each gemm is waited for at once", std::move(obstacle)});
    return {loop};
}

Module run(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](const Kernel& source) {
        Kernel kernel = source;
        kernel.body = mapStmts(source.body, [&](const Stmt& stmt) { return overlap(stmt, source, decisions); });
        return kernel;
    });
}

}  // namespace

const Pass overlapGemmsPass{"overlap-gemms",
                            "Leaves wgmma in flight while the loop goes on, and frees its slots later.", run, true};

}  // namespace tilescope
