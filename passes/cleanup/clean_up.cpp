// Takes fully lowered kernels, and removes what lowering left unused, so that the CUDA holds nothing idle.

#include <unordered_set>

#include "core/arith/analyzer.h"
#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "passes/cleanup/simplify.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

bool isPlainLocalStore(const Stmt& stmt) {
    return stmt->kind == StmtKind::Store && stmt->args[0]->buffer->scope == Scope::Local &&
           !involvesOtherLanes(stmt->args[1]);
}

/// Drops buffers that nothing reads, with the stores to those in registers.
Block dropUnusedBuffers(const Block& body) {
    std::unordered_set<Buffer> needed;
    std::unordered_set<Buffer> named;
    for (const Access& access : accessesIn(body)) {
        named.insert(access.buffer());
        if (access.reads || !isPlainLocalStore(access.stmt)) {
            needed.insert(storageOf(access.buffer()));
        }
    }
    return mapStmts(body, [&](const Stmt& stmt) {
        const bool deadStore = isPlainLocalStore(stmt) && !needed.contains(storageOf(stmt->args[0]->buffer));
        const bool deadAlloc = stmt->kind == StmtKind::Alloc && (!needed.contains(storageOf(stmt->buffer)) ||
                                                                 (stmt->buffer->base && !named.contains(stmt->buffer)));
        return deadStore || deadAlloc ? Block{} : Block{stmt};
    });
}

Block dropTaskMapping(const Stmt& stmt) {
    return {isLoop(stmt, LoopKind::Parallel) ? stmt : withLoopLayout(stmt, nullptr)};
}

/// Looks through the Lets in a quotient or a remainder where that takes an unrolled loop's counter out of it. The
/// copies of the loop's body then differ by constants, as in `(warp * 24 + j * 8 + lane % 8) / 8`.
class DivisionUnfolder : public AnalyzingRewriter {
public:
    using AnalyzingRewriter::AnalyzingRewriter;

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (isLoop(stmt, LoopKind::Unrolled)) {
            m_counters.insert(stmt->vars[0]);
        }
        AnalyzingRewriter::rewriteStmt(stmt, out);
    }

    Expr rewriteExpr(const Expr& expr) override {
        if (!expr->buffer || expr->buffer->scope != Scope::Global) {
            return AnalyzingRewriter::rewriteExpr(expr);
        }
        const auto dividesCounter = [&](const Expr& part) {
            return (part->kind == ExprKind::FloorDiv || part->kind == ExprKind::FloorMod) &&
                   anyExpr(m_analyzer.expandLets(part), [&](const Expr& leaf) { return m_counters.contains(leaf); });
        };
        Exprs indices = expr->args;
        for (Expr& index : indices) {
            if (anyExpr(index, dividesCounter)) {
                const Expr unfolded = m_analyzer.simplify(m_analyzer.expandLets(index));
                index = anyExpr(unfolded, dividesCounter) ? index : unfolded;
            }
        }
        return withArgs(expr, std::move(indices));
    }

private:
    std::unordered_set<Var> m_counters;
};

Module run(const Module& module, Decisions& /*decisions*/) {
    return mapKernels(module, [&](Kernel kernel) {
        kernel.body = mapStmts(dropUnusedBuffers(kernel.body), dropTaskMapping);
        return simplifyKernel(module, DivisionUnfolder(module, kernel).rewriteKernel());
    });
}

}  // namespace

const Pass cleanUpPass{"clean-up", "Simplifies the final addresses, and removes variables and buffers that are unused.",
                       run, true};

}  // namespace tilescope
