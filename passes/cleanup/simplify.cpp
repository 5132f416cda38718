// Takes any snapshot, and leaves one with the same meaning in which indices are in their plainest form.

#include "passes/cleanup/simplify.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "core/arith/analyzer.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

class StatementSimplifier : public AnalyzingRewriter {
public:
    using AnalyzingRewriter::AnalyzingRewriter;

    Expr rewriteExpr(const Expr& expr) override {
        const Expr substituted = withNewViews(substitute(expr, m_vars));
        return anyExpr(substituted, [&](const Expr& part) { return isIndexedByThread(part); })
                   ? substituted
                   : m_analyzer.simplify(substituted);
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (!resolve(stmt, out)) {
            AnalyzingRewriter::rewriteStmt(stmt, out);
        }
    }

private:
    /// A view is a new buffer once a variable in its shape has been replaced.
    Expr withNewViews(const Expr& expr) const {
        const auto replace = [&](const Expr& part) {
            const auto view = m_buffers.find(part->buffer);
            return view == m_buffers.end() ? part : withArgs(part, part->args, view->second);
        };
        return m_buffers.empty() ? expr : mapExprs(expr, replace);
    }

    /// Under `if tid == 3`, F[tid] is an element of the whole fragment, but F[3] is only this thread's copy of it.
    bool isIndexedByThread(const Expr& expr) const {
        return expr->kind == ExprKind::Load && expr->buffer->scope == Scope::Fragment &&
               usesVar(m_analyzer.expandLets(expr), m_kernel.threadIndex);
    }

    /// True if `stmt` was replaced by a part of itself, or by nothing.
    bool resolve(const Stmt& stmt, Block& out) {
        if (stmt->kind == StmtKind::Let) {
            const Expr value = rewriteExpr(stmt->args[0]);
            const bool trivial = value->kind == ExprKind::IntImm || value->kind == ExprKind::FloatImm;
            if (trivial) {
                m_vars[stmt->vars[0]] = value;
            } else {
                m_vars.erase(stmt->vars[0]);
            }
            return trivial;
        }
        if (stmt->kind == StmtKind::If && !roleOf(stmt)) {
            const auto taken = asInt(rewriteExpr(stmt->args[0]));
            if (taken) {
                append(out, rewriteBlock(*taken != 0 ? stmt->body : stmt->orElse));
            }
            return taken.has_value();
        }
        // Parallel, pipelined and mapped loops say more than how often they run.
        if (stmt->kind == StmtKind::For && stmt->loop < LoopKind::Pipelined && !stmt->layout) {
            const auto extent = asInt(rewriteExpr(stmt->args[0]));
            const bool oneStatement = stmt->attrs.flag("independent") && m_kernel.implicitOrdering;
            if (extent == 1 && !oneStatement && !anyStmt(stmt->body, isLoopJump)) {
                m_vars[stmt->vars[0]] = intImm(stmt->vars[0]->type, 0);
                append(out, rewriteBlock(stmt->body));
                m_vars.erase(stmt->vars[0]);
                return true;
            }
            return extent && *extent <= 0;
        }
        return false;
    }
};

/// Walks backwards, so that a chain of unused Lets goes in one sweep.
Block dropUnused(const Block& block, std::unordered_set<Var>& used) {
    const ExprVisitor use = [&](const Expr& part) {
        if (part->kind == ExprKind::Variable) {
            used.insert(part);
        }
    };
    Block kept;
    for (const Stmt& original : std::views::reverse(block)) {
        Block body = dropUnused(original->body, used);
        Block orElse = dropUnused(original->orElse, used);
        const Stmt stmt = withBodies(original, std::move(body), std::move(orElse));
        const bool unusedLet = stmt->kind == StmtKind::Let && !used.contains(stmt->vars[0]);
        const bool empty =
            (stmt->kind == StmtKind::If || stmt->kind == StmtKind::For) && stmt->body.empty() && stmt->orElse.empty();
        if ((unusedLet || empty) && std::ranges::none_of(stmt->args, involvesOtherLanes)) {
            continue;
        }
        if (stmt->kind == StmtKind::Alloc) {
            forEachExpr(Block{stmt}, use);
        } else {
            std::ranges::for_each(stmt->args, [&](const Expr& arg) { forEachExpr(arg, use); });
        }
        kept.push_back(stmt);
    }
    std::ranges::reverse(kept);
    return kept;
}

Module run(const Module& module, Decisions& /*decisions*/) {
    return mapKernels(module, [&](const Kernel& kernel) { return simplifyKernel(module, kernel); });
}

}  // namespace

Kernel simplifyKernel(const Module& module, const Kernel& kernel) {
    Kernel result = StatementSimplifier(module, kernel).rewriteKernel();
    std::unordered_set<Var> used;
    result.body = dropUnused(result.body, used);
    return result;
}

const Pass simplifyPass{"simplify", "Simplifies index arithmetic, and removes the branches and loops that it decides.",
                        run, true};

}  // namespace tilescope
