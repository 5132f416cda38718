// No barrier can stand in a branch that only some threads take. Where such a branch hands shared memory from one of
// its statements to another, this leaves each of them a branch of its own on the same condition, so that
// insert-barriers can put one between. Expects tile operations, which show what all threads reach together.

#include <algorithm>
#include <utility>

#include "core/arith/analyzer.h"
#include "core/ir/effects.h"
#include "passes/memory/shared_accesses.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

bool isShared(const Access& access) {
    return access.buffer()->scope == Scope::Shared;
}

/// Code that synchronises by itself, or needs all threads, is left as it is.
bool ordersItself(const Stmt& stmt) {
    const bool plainCall =
        isCall(stmt, Op::Atomic) || isCall(stmt, Op::Print) || isCall(stmt, Op::Assert) || isCall(stmt, Op::Assume);
    return (stmt->kind == StmtKind::Call && !plainCall) || isCollective(stmt) || roleOf(stmt) || isJump(stmt) ||
           (stmt->buffer && stmt->buffer->base);
}

/// True if threads outside the branch may compute `value` too.
bool isHarmless(const Expr& value) {
    return isPure(value) &&
           !anyExpr(value, [](const Expr& part) { return isIntegerDivision(part->kind) && !asInt(part->args[1]); });
}

class BranchSplitter : public Rewriter {
public:
    explicit BranchSplitter(const Kernel& kernel) : m_thread(kernel.threadIndex), m_uniformity(kernel) {
        forEachStmt(kernel.body, [&](const Stmt& stmt) {
            if (stmt->kind == StmtKind::Let) {
                m_analyzer.bindValue(stmt->vars[0], stmt->args[0]);
            }
        });
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        const bool diverges = !stmt->args.empty() && !roleOf(stmt) && !m_uniformity.isUniform(stmt->args[0]);
        if (stmt->kind == StmtKind::If && diverges && !anyStmt({stmt}, ordersItself) && handsOver(stmt)) {
            splitBranch(stmt, boolImm(true), out);
        } else if (isLoop(stmt, LoopKind::Parallel) || (diverges && !anyStmt({stmt}, isCollective))) {
            out.push_back(stmt);
        } else {
            Rewriter::rewriteStmt(stmt, out);
        }
    }

private:
    bool isThreadsOwn(const Access& a, const Access& b) const {
        const Exprs first = cornerOf(a.place);
        const Exprs second = cornerOf(b.place);
        for (std::size_t dim = 0; a.buffer() == b.buffer() && dim < first.size(); ++dim) {
            if (m_analyzer.expandLets(first[dim]) == m_thread && m_analyzer.expandLets(second[dim]) == m_thread) {
                return true;
            }
        }
        return false;
    }

    /// True if one statement within `root` may write what another thread touches in another, or in another iteration.
    bool handsOver(const Stmt& root) const {
        const std::vector<Access> accesses = accessesIn({root});
        const bool loops = anyStmt({root}, [](const Stmt& stmt) { return isLoop(stmt); });
        return std::ranges::any_of(accesses, [&](const Access& write) {
            return write.writes && isShared(write) && std::ranges::any_of(accesses, [&](const Access& other) {
                       return storageOf(other.buffer()) == storageOf(write.buffer()) && other.place != write.place &&
                              (other.stmt != write.stmt || loops) && !isThreadsOwn(write, other);
                   });
        });
    }

    void splitBranch(const Stmt& branch, const Expr& active, Block& out) {
        const Var taken = makeVar("taken", DType::Bool);
        out.push_back(makeLet(branch->origin, taken, both(active, rewriteExpr(branch->args[0]))));
        split(branch->body, taken, out);
        split(branch->orElse, both(active, negate(taken)), out);
    }

    /// Appends `block` to `out`, for the threads in which `active` holds.
    void split(const Block& block, const Expr& active, Block& out) {
        Block run;
        const auto flush = [&] {
            if (!run.empty()) {
                const Origin origin = run.front()->origin;
                out.push_back(makeIf(origin, active, std::exchange(run, {})));
            }
        };
        for (const Stmt& stmt : block) {
            const Stmt rewritten = substitute({stmt}, m_vars).front();
            if (stmt->kind == StmtKind::Alloc || (stmt->kind == StmtKind::Let && isHarmless(rewritten->args[0]))) {
                out.push_back(rewritten);
            } else if (stmt->kind == StmtKind::If && handsOver(stmt)) {
                flush();
                splitBranch(stmt, active, out);
            } else if (stmt->kind == StmtKind::For && handsOver(stmt) && isHarmless(rewritten->args[0]) &&
                       m_uniformity.isUniform(m_analyzer.expandLets(stmt->args[0]))) {
                flush();
                Block body;
                split(stmt->body, active, body);
                out.push_back(withBody(rewritten, std::move(body)));
            } else {
                run.push_back(stmt->kind == StmtKind::Let ? asVariable(rewritten, out) : rewritten);
                if (std::ranges::any_of(accessesIn({stmt}), isShared)) {
                    flush();
                }
            }
        }
        flush();
    }

    /// A Let would not outlive the branch that it ends up in.
    Stmt asVariable(const Stmt& let, Block& out) {
        const Var& var = let->vars[0];
        const Buffer variable = makeBuffer(var->name, var->type, Scope::Local, {}, let->origin.span);
        out.push_back(makeAlloc(let->origin, variable));
        m_vars[var] = load(variable, {});
        return makeStore(let->origin, variable, {}, let->args[0]);
    }

    Var m_thread;
    Uniformity m_uniformity;
    Analyzer m_analyzer;
};

Kernel splitDivergentBranches(const Kernel& kernel) {
    Kernel split = kernel;
    if (kernel.implicitOrdering) {
        split.body = BranchSplitter(kernel).rewriteBlock(kernel.body);
    }
    return split;
}

}  // namespace

const Pass splitBranchesPass{
    "split-branches", "Splits a branch in which threads hand shared memory to one another, to make room for barriers.",
    [](const Module& module, Decisions&) { return mapKernels(module, splitDivergentBranches); }};

}  // namespace tilescope
