#include "app/capi/builder/per_thread.h"

#include <algorithm>
#include <utility>

#include "app/capi/builder/roles.h"
#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "passes/common/tile_loops.h"

namespace tilescope::frontend {
namespace {

Block localizeFragments(const Block& body, const std::function<bool(const Buffer&)>& staysFragment) {
    std::unordered_set<Buffer> sharedOut;
    forEachStmt(body, [&](const Stmt& stmt) {
        if (isLoop(stmt, LoopKind::Parallel) || (isTileOp(stmt) && !isCall(stmt, Op::Fill))) {
            for (const Access& access : accessesIn({stmt})) {
                sharedOut.insert(access.buffer());
            }
        }
        if (stmt->buffer && stmt->buffer->base) {
            sharedOut.insert({stmt->buffer, stmt->buffer->base});
        }
    });
    std::unordered_set<Buffer> indexed;
    forEachExpr(body, [&](const Expr& expr) {
        if (expr->kind == ExprKind::Load) {
            indexed.insert(expr->buffer);
        }
    });
    BufferMap locals;
    for (const Buffer& buffer : indexed) {
        if (buffer->scope == Scope::Fragment && !sharedOut.contains(buffer) && !staysFragment(buffer)) {
            BufferNode node = *buffer;
            node.scope = Scope::Local;
            locals[buffer] = makeBuffer(std::move(node));
        }
    }
    return replaceBuffers(body, locals);
}

bool hasOperandIn(const Stmt& call, Scope scope) {
    return std::ranges::any_of(
        call->args, [&](const Expr& arg) { return arg->kind == ExprKind::Region && arg->buffer->scope == scope; });
}

/// A Parallel loop as loops that each thread runs whole.
Block asOwnLoops(const Block& loops) {
    if (loops.size() != 1 || !isLoop(loops[0], LoopKind::Parallel)) {
        return loops;
    }
    const Stmt& parallel = loops[0];
    Block body = parallel->body;
    for (auto dim = std::ssize(parallel->vars) - 1; dim >= 0; --dim) {
        const Expr& extent = parallel->args[dim];
        body = isInt(extent, 1) ? substitute(body, {{parallel->vars[dim], 0}})
                                : Block{makeFor(parallel->origin, parallel->vars[dim], extent, body)};
    }
    return body;
}

class PerThreadRewriter : public AnalyzingRewriter {
public:
    using AnalyzingRewriter::AnalyzingRewriter;

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (stmt->kind == StmtKind::Let) {
            m_lets.bindValue(stmt->vars[0], stmt->args[0]);
        }
        if (isTileOp(stmt)) {
            append(out, rewriteTileOp(stmt));
            return;
        }
        if (isCall(stmt, Op::TcCommit) && !m_scattered) {
            out.push_back(makeIf(stmt->origin, eq(threadInRole(), 0), {stmt}));
            return;
        }
        if (m_scattered && isLoop(stmt, LoopKind::Parallel)) {
            failScattered(stmt);
        }
        const bool scatters = stmt->kind == StmtKind::If && !roleOf(stmt) && differsInRole(stmt->args[0]);
        const bool wasScattered = std::exchange(m_scattered, m_scattered || scatters);
        const bool wasInParallel = std::exchange(m_inParallel, m_inParallel || isLoop(stmt, LoopKind::Parallel));
        AnalyzingRewriter::rewriteStmt(stmt, out);
        m_scattered = wasScattered;
        m_inParallel = wasInParallel;
    }

private:
    [[noreturn]] static void failScattered(const Stmt& stmt) {
        fail("unsupported", stmt->origin.span,
             "this statement is shared among threads, so they must be consecutive and agree on its operands");
    }

    /// `expr` with what depends on the thread, but is the same in the whole role, replaced by its value.
    Expr foldRole(const Expr& expr) const {
        const Expr expanded = m_lets.expandLets(expr);
        if (!usesVar(expanded, m_kernel.threadIndex)) {
            return expr;
        }
        return mapExprs(expanded, [&](const Expr& part) {
            const auto values = valuesInRole(part, m_lets, m_kernel.threadIndex, m_role);
            const bool fixed = values && std::ranges::count(*values, values->front()) == std::ssize(*values);
            return fixed ? intImm(part->type, values->front()) : part;
        });
    }

    bool differsInRole(const Expr& expr) const { return usesVar(foldRole(expr), m_kernel.threadIndex); }

    Block rewriteTileOp(const Stmt& original) const {
        Exprs args;
        for (const Expr& arg : original->args) {
            args.push_back(foldRole(arg));
        }
        const bool differs =
            std::ranges::any_of(args, [&](const Expr& arg) { return usesVar(arg, m_kernel.threadIndex); });
        const bool movesData = original->op == Op::Copy || original->op == Op::AsyncCopy || original->op == Op::Fill;
        const bool oneElement = movesData && m_inParallel && tileDims(args[0]).empty();
        const bool ownData = !hasOperandIn(original, Scope::Fragment) && !hasOperandIn(original, Scope::Tensor);
        if (movesData && (isPerThread(original) || oneElement || ((differs || m_scattered) && ownData))) {
            return asOwnLoops(asLoops(original, m_analyzer, true));
        }
        // A fragment may be filled with a value that each thread has of its own.
        if (m_scattered || (differs && original->op != Op::Fill)) {
            failScattered(original);
        }
        return {differs ? original : withArgs(original, std::move(args))};
    }

    Analyzer m_lets;
    bool m_scattered = false;
    bool m_inParallel = false;
};

}  // namespace

Kernel expandPerThreadOps(const Kernel& kernel, const std::function<bool(const Buffer&)>& staysFragment) {
    Kernel localized = kernel;
    localized.body = localizeFragments(kernel.body, staysFragment);
    const Module noParameters;
    return PerThreadRewriter(noParameters, localized).rewriteKernel();
}

}  // namespace tilescope::frontend
