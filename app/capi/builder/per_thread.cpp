#include "app/capi/builder/per_thread.h"

#include <algorithm>

#include "app/capi/builder/roles.h"
#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"

namespace tilescope::frontend {
namespace {

constexpr std::int64_t maxUnrolledElements = 256;

Block localizeFragments(const Block& body, const KernelAnnotations& annotations) {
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
        if (buffer->scope == Scope::Fragment && !sharedOut.contains(buffer) && !annotations.layouts.contains(buffer)) {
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

Stmt asOwnLoop(const Stmt& call) {
    const bool isFill = call->op == Op::Fill;
    const Expr& destination = call->args[isFill ? 0 : 1];
    const std::vector<int> dims = tileDims(destination);
    Exprs offsets;
    for (std::size_t i = 0; i < dims.size(); ++i) {
        offsets.push_back(makeVar(i + 1 == dims.size() ? "v" : "u"));
    }
    const Expr target = load(destination->buffer, indicesAt(destination, offsets));
    const Expr value = isFill ? call->args[1] : load(call->args[0]->buffer, indicesAt(call->args[0], offsets));
    Stmt stmt = call->attrs.has("atomic") ? makeCall(call->origin, Op::Atomic, {target, cast(target->type, value)},
                                                     {{"kind", call->attrs.text("atomic")}})
                                          : makeStore(call->origin, target->buffer, target->args, value);
    const Exprs extents = extentsOf(destination);
    const auto shape = asShape(extents);
    const bool small = shape && product(*shape) <= maxUnrolledElements;
    const bool independent = stmt->kind == StmtKind::Store && !reads({stmt}, target->buffer);
    for (auto i = std::ssize(dims) - 1; i >= 0; --i) {
        const LoopKind unrolled = independent && i + 1 == std::ssize(dims) ? LoopKind::Vectorized : LoopKind::Unrolled;
        stmt = makeFor(call->origin, offsets[i], extents[dims[i]], {stmt}, small ? unrolled : LoopKind::Serial);
    }
    return stmt;
}

class PerThreadRewriter : public AnalyzingRewriter {
public:
    using AnalyzingRewriter::AnalyzingRewriter;

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (stmt->kind == StmtKind::Let) {
            m_lets.bindValue(stmt->vars[0], stmt->args[0]);
        }
        if (isTileOp(stmt)) {
            out.push_back(rewriteTileOp(stmt));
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

    Stmt rewriteTileOp(const Stmt& original) const {
        Exprs args;
        for (const Expr& arg : original->args) {
            args.push_back(foldRole(arg));
        }
        const bool differs =
            std::ranges::any_of(args, [&](const Expr& arg) { return usesVar(arg, m_kernel.threadIndex); });
        const bool movesData = original->op == Op::Copy || original->op == Op::AsyncCopy || original->op == Op::Fill;
        const bool oneElement = movesData && m_inParallel && tileDims(args[0]).empty();
        const bool ownData = !hasOperandIn(original, Scope::Fragment) && !hasOperandIn(original, Scope::Tensor);
        if (movesData &&
            (hasOperandIn(original, Scope::Local) || oneElement || ((differs || m_scattered) && ownData))) {
            return asOwnLoop(original);
        }
        // A fragment may be filled with a value that each thread has of its own.
        if (m_scattered || (differs && original->op != Op::Fill)) {
            failScattered(original);
        }
        return differs ? original : withArgs(original, std::move(args));
    }

    Analyzer m_lets;
    bool m_scattered = false;
    bool m_inParallel = false;
};

}  // namespace

Kernel expandPerThreadOps(const Kernel& kernel, const KernelAnnotations& annotations) {
    Kernel localized = kernel;
    localized.body = localizeFragments(kernel.body, annotations);
    const Module noParameters;
    return PerThreadRewriter(noParameters, localized).rewriteKernel();
}

}  // namespace tilescope::frontend
