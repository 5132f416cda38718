// Expects staged loops with their loads moved ahead. In a loop whose only work is wgmma on shared operands, it leaves
// each iteration's gemms in flight while the next issues its own, so that the tensor cores never drain. A slot is then
// given back, or refilled, one iteration later.

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "passes/passes.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

bool isWgmma(const Stmt& stmt) {
    return isCall(stmt, Op::Gemm) && stmt->attrs.text("instruction") == "wgmma" && !stmt->attrs.flag("asynchronous");
}

bool holdsWgmma(const Stmt& stmt) {
    return anyStmt({stmt}, isWgmma);
}

/// The block that holds all the gemms of `body`: the body itself, or one branch of a condition.
const Block* blockOfGemms(const Block& body) {
    const Stmt& first = *std::ranges::find_if(body, holdsWgmma);
    if (std::ranges::all_of(body, [](const Stmt& stmt) { return isWgmma(stmt) || !holdsWgmma(stmt); })) {
        return &body;
    }
    const bool oneBranch = std::ranges::count_if(body, holdsWgmma) == 1 && first->kind == StmtKind::If &&
                           !roleOf(first) && !anyStmt(first->orElse, isWgmma);
    return oneBranch ? blockOfGemms(first->body) : nullptr;
}

/// A statement that may neither run while `gemm` is in flight, nor be delayed for it.
bool clashes(const Stmt& stmt, const Stmt& gemm) {
    if (isWgmma(stmt)) {
        return touches({stmt}, gemm->args[2]->buffer) && !same(stmt->args[2], gemm->args[2]);
    }
    if (stmt->kind == StmtKind::Break || stmt->kind == StmtKind::Continue || isCall(stmt, Op::WgmmaWait) ||
        (isCall(stmt, Op::Gemm) && stmt->attrs.flag("asynchronous")) || isStagedLoop(stmt)) {
        return true;
    }
    if (takes(stmt, Step::Fills) || takes(stmt, Step::Prefetches)) {
        return false;
    }
    return touches({stmt}, gemm->args[2]->buffer) || writes({stmt}, gemm->args[0]->buffer) ||
           writes({stmt}, gemm->args[1]->buffer) ||
           (stmt->kind == StmtKind::Call && !isTileOp(stmt) && stmt->attrs.entries().empty() &&
            !isCall(stmt, Op::Assume));
}

Stmt firstClash(const Block& block, const Stmt& gemm) {
    for (const Stmt& stmt : block) {
        const bool branches = stmt->kind == StmtKind::If || isLoop(stmt, LoopKind::Serial);
        if (clashes(branches ? withBodies(stmt, {}, {}) : stmt, gemm)) {
            return stmt;
        }
        for (const Block* inner : {&stmt->body, &stmt->orElse}) {
            if (const Stmt clash = branches ? firstClash(*inner, gemm) : nullptr) {
                return clash;
            }
        }
    }
    return nullptr;
}

std::string obstacleToOverlap(const Stmt& loop) {
    if (loop->attrs.integer("stages") < 2) {
        return "its one slot must be free before the next load";
    }
    const Block* block = blockOfGemms(loop->body);
    const bool byCpAsync = anyStmt(loop->body, [](const Stmt& stmt) { return isCall(stmt, Op::CpAsyncWait); });
    if (!block || (block != &loop->body && byCpAsync)) {
        return "its gemms do not run once in every iteration";
    }
    for (const Stmt& gemm : *block) {
        if (const Stmt clash = isWgmma(gemm) ? firstClash(loop->body, gemm) : nullptr) {
            return fmt::format("line {} needs the gemm of line {} to have finished", clash->origin.span.line,
                               gemm->origin.span.line);
        }
    }
    return "";
}

class Overlapper {
public:
    explicit Overlapper(const Stmt& loop) : m_loop(loop), m_gemms(blockOfGemms(loop->body)) {}

    Block rewrite() {
        Block body = rewriteBlock(m_loop->body);
        // A refill waits for the slot that the previous iteration's gemms read.
        std::ranges::stable_partition(body, [](const Stmt& stmt) { return !takes(stmt, Step::Prefetches); });
        Block out = m_before;
        out.push_back(withBody(m_loop, std::move(body)));
        out.push_back(makeCall(m_loop->origin, Op::WgmmaWait, {0}));
        append(out, duplicate(m_lateReleases));
        return out;
    }

private:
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
            if (isWgmma(stmt)) {
                out.push_back(withAttrs(stmt, stmt->attrs.withFlag("asynchronous")));
                ++gemms;
            } else {
                (gemms > 0 && takes(stmt, Step::Frees) ? releases : out).push_back(stmt);
            }
        }
        out.push_back(makeCall(m_loop->origin, Op::WgmmaWait, {gemms}));
        if (!releases.empty()) {
            releaseLate(releases, out);
        }
        return out;
    }

    /// Each slot is remembered in a variable, which is negative until the first iteration has set it.
    void releaseLate(const Block& releases, Block& out) {
        const Origin& origin = releases.front()->origin;
        VarMap held;
        Block remember;
        for (const Access& access : accessesIn(releases)) {
            const Var slot = cornerOf(access.place).front();
            const Buffer variable = makeBuffer("last_" + slot->name, DType::Int32, Scope::Local, {}, origin.span);
            held[slot] = load(variable, {});
            append(m_before, {makeAlloc(origin, variable), makeStore(origin, variable, {}, -1)});
            remember.push_back(makeStore(origin, variable, {}, slot));
        }
        m_lateReleases = {makeIf(origin, ge(remember.front()->args[0], 0), substitute(releases, held))};
        append(out, m_lateReleases);
        append(out, remember);
    }

    const Stmt& m_loop;
    const Block* m_gemms;
    Block m_before;
    Block m_lateReleases;
};

Block overlap(const Stmt& stmt, Decisions& decisions) {
    if (!isStagedLoop(stmt) || !holdsWgmma(stmt)) {
        return {stmt};
    }
    const std::string subject = "loop " + stmt->vars[0]->name;
    if (std::string obstacle = obstacleToOverlap(stmt); !obstacle.empty()) {
        decisions.push_back({stmt->origin, subject, "each gemm is waited for at once", std::move(obstacle)});
        return {stmt};
    }
    decisions.push_back({stmt->origin, subject, "an iteration's gemms stay in flight through the next"});
    return Overlapper(stmt).rewrite();
}

Module run(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](Kernel kernel) {
        kernel.body = mapStmts(kernel.body, [&](const Stmt& stmt) { return overlap(stmt, decisions); });
        return kernel;
    });
}

}  // namespace

const Pass overlapGemmsPass{"overlap-gemms",
                            "Leaves wgmma in flight while the loop goes on, and frees its slots later.", run, true};

}  // namespace tilescope
