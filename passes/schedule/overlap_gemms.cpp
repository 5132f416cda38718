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
#include "passes/passes.h"
#include "passes/schedule/occupancy.h"
#include "passes/schedule/statement_order.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

std::string describeClash(const Stmt& clash, const Stmt& gemm) {
    return fmt::format("line {} needs the gemm of line {} to have finished", clash->origin.span.line,
                       gemm->origin.span.line);
}

/// The first way: for a loop that only multiplies.
class GemmsInFlight {
public:
    explicit GemmsInFlight(const Stmt& loop) : m_loop(loop), m_gemms(blockOfGemms(loop->body)) {}

    std::string obstacle() const {
        const bool byCpAsync = anyStmt(m_loop->body, [](const Stmt& stmt) { return isCall(stmt, Op::CpAsyncWait); });
        if (!m_gemms || (m_gemms != &m_loop->body && byCpAsync)) {
            return "its gemms do not run once in every iteration";
        }
        const Block& body = m_loop->body;
        if (std::any_of(std::ranges::find_if(body, holdsWgmma), body.end(),
                        [](const Stmt& stmt) { return takes(stmt, Step::Prefetches); })) {
            return "a slot is refilled as soon as its gemm is done";
        }
        if (std::any_of(std::ranges::find_if(*m_gemms, isWgmma), m_gemms->end(),
                        [](const Stmt& stmt) { return takes(stmt, Step::Frees) && !onlyFrees(stmt); })) {
            return "a branch after its gemms works on a slot and frees it";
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
        const auto position = std::ranges::find_if(body, holdsWgmma);
        const Stmt& first = *position;
        if (std::any_of(position + 1, body.end(), [](const Stmt& stmt) { return takes(stmt, Step::Frees); })) {
            return nullptr;  // the slot would be freed also in an iteration that does not wait for its gemm
        }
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
        const auto first = std::ranges::find_if(body, isWgmma);
        const auto tail = std::find_if(body.rbegin(), body.rend(), isWgmma).base();
        if (first >= tail) {
            return;
        }
        const auto middle =
            std::find_if(first, tail, [](const Stmt& stmt) { return !isWgmma(stmt) && !isOnlyStep(stmt); });
        if (middle == tail) {
            return;
        }
        const auto rest = std::find_if_not(tail, body.end(), onlyFrees);
        m_last = tail[-1];
        m_lastReleases.assign(tail, rest);
        m_trailing.assign(rest, body.end());
        std::for_each(body.begin(), first,
                      [&](const Stmt& stmt) { (refillsLast(stmt) ? m_lastRefills : m_head).push_back(stmt); });
        m_firstGemms.assign(first, middle);
        Block work(middle, tail - 1);
        append(work, m_trailing);
        std::ranges::for_each(work,
                              [&](const Stmt& stmt) { (mustFollowLast(stmt) ? m_late : m_early).push_back(stmt); });
    }

    bool applies() const { return std::ranges::any_of(m_early, isCollective); }

    std::string obstacle(const Kernel& kernel) const {
        if (takes(m_loop, Step::Fills) ||
            anyStmt(m_loop->body, [](const Stmt& s) { return isCall(s, Op::CpAsyncWait); })) {
            return "its loads would land in the slot that the gemm put off still reads";
        }
        for (const Stmt& stmt : m_loop->body) {
            if (anyStmt({stmt}, ordersOthers) || (stmt->buffer && touches({m_last}, stmt->buffer))) {
                return describeClash(stmt, m_last);
            }
        }
        for (auto gemm = m_firstGemms.begin(); gemm != m_firstGemms.end(); ++gemm) {
            if (const Stmt clash = isWgmma(*gemm) ? firstClash(Block(gemm + 1, m_firstGemms.end()), *gemm) : nullptr) {
                return describeClash(clash, *gemm);
            }
        }
        for (const Block* others : {&m_head, &m_firstGemms, &m_trailing}) {
            for (const Stmt& stmt : *others) {
                if (dependent(m_last, stmt) || (others == &m_trailing && (holdsWgmma(stmt) || isStep(stmt)))) {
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
            const bool afterWait = takes(stmt, Step::Frees) || takes(stmt, Step::Prefetches);
            (afterWait ? releases : body).push_back(isWgmma(stmt) ? asynchronous(stmt) : stmt);
        }
        body.push_back(postponed.ifPending({asynchronous(m_last)},
                                           {makeCall(origin, Op::WgmmaFence), makeCall(origin, Op::WgmmaCommit)}));
        body.push_back(makeCall(m_firstGemms.front()->origin, Op::WgmmaWait, {1}));
        append(body, releases);
        append(body, m_early);
        body.push_back(makeCall(origin, Op::WgmmaWait, {0}));
        if (!m_lastReleases.empty()) {
            body.push_back(postponed.ifPending(m_lastReleases));
        }
        append(body, m_lastRefills);
        append(body, m_late);
        append(body, postponed.saves);

        Block out = postponed.declarations;
        append(out, {withBody(m_loop, std::move(body)), postponed.ifPending(tail)});
        return out;
    }

private:
    /// True if `stmt` loads ahead for a group that is freed after the last gemm.
    bool refillsLast(const Stmt& stmt) const {
        return anyStmt({stmt}, [&](const Stmt& part) {
            const int group = groupOf(part, Step::Prefetches);
            return group != 0 &&
                   anyStmt(m_lastReleases, [&](const Stmt& release) { return groupOf(release, Step::Frees) == group; });
        });
    }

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
    Block m_lastRefills;  // of the slots that those free
    Block m_trailing;     // what followed them, which is also in m_early or m_late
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
    decisions.push_back({loop->origin, subject, "its gemms finish within their iteration", std::move(obstacle)});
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
