#include "passes/schedule/slice.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/ir/visit.h"
#include "passes/memory/shared_accesses.h"

namespace tilescope {
namespace {

bool dependsOnWhenItRuns(const Expr& expr) {
    return isWarpCollective(expr->kind) || expr->kind == ExprKind::Clock || expr->kind == ExprKind::GlobalTimer;
}

class Slicer {
public:
    Slicer(const StmtTest& isChosen, Breaks breaks) : m_isChosen(isChosen), m_breaks(breaks) {}

    Slice run(const Block& block) {
        for (std::size_t known = SIZE_MAX; known != m_kept.size();) {
            known = m_kept.size();
            mark(block, nullptr);
        }
        m_slice.code = kept(block);
        return std::move(m_slice);
    }

private:
    /// True if anything in `block` is kept. `loop` is the innermost loop around it, within what is being sliced.
    bool mark(const Block& block, const Stmt& loop) {
        bool any = false;
        for (std::size_t i = block.size(); i-- > 0;) {
            if (isNeeded(block[i], loop)) {
                keep(block[i]);
                any = true;
            }
        }
        return any;
    }

    bool isNeeded(const Stmt& stmt, const Stmt& loop) {
        if (m_isChosen(stmt)) {
            forEachStmt(stmt->body, [&](const Stmt& part) { keep(part); });
            return true;
        }
        switch (stmt->kind) {
            case StmtKind::Let: return m_vars.contains(stmt->vars[0]);
            case StmtKind::Alloc: return m_buffers.contains(stmt->buffer);
            case StmtKind::Store: return writesNeededLocal(stmt);
            case StmtKind::Call: return writesNeededLocal(stmt) && refuse(stmt, "sets a variable that it needs");
            case StmtKind::Break: return loop ? m_kept.contains(loop) : m_breaks == Breaks::Follow;
            case StmtKind::Continue: return !loop || m_kept.contains(loop);
            case StmtKind::Return: return true;
            case StmtKind::If: {
                const bool inBody = mark(stmt->body, loop);
                return mark(stmt->orElse, loop) || inBody;
            }
            case StmtKind::For:
            case StmtKind::While: break;
        }
        return mark(stmt->body, stmt) &&
               (!isLoop(stmt, LoopKind::Parallel) || refuse(stmt, "sets a variable that it needs"));
    }

    bool writesNeededLocal(const Stmt& stmt) const {
        return std::ranges::any_of(ownAccesses(stmt), [&](const Access& access) {
            return access.writes && access.buffer()->scope == Scope::Local &&
                   m_buffers.contains(storageOf(access.buffer()));
        });
    }

    bool refuse(const Stmt& stmt, std::string_view what) {
        m_slice.obstacle = fmt::format("line {} {}, and cannot run twice", stmt->origin.span.line, what);
        return true;
    }

    void keep(const Stmt& stmt) {
        if (!m_kept.insert(stmt).second) {
            return;
        }
        forEachExpr(Block{withBodies(stmt, {}, {})}, [&](const Expr& part) { need(part, stmt); });
        for (const Access& access : ownAccesses(stmt)) {
            if (access.reads && access.buffer()->scope != Scope::Local && access.buffer()->type != DType::MBarrier) {
                m_slice.inputs.push_back(access);
            }
        }
    }

    void need(const Expr& part, const Stmt& stmt) {
        if (part->kind == ExprKind::Variable) {
            m_vars.insert(part);
        } else if (dependsOnWhenItRuns(part)) {
            refuse(stmt, "asks the clock or other lanes");
        } else if (part->buffer && (part->buffer->scope == Scope::Local || part->buffer->scope == Scope::Global)) {
            m_buffers.insert({part->buffer, storageOf(part->buffer)});
            if (part->buffer->scope == Scope::Local && part->buffer->base) {
                refuse(stmt, "uses a view of registers");
            }
        }
    }

    Block kept(const Block& block) const {
        Block out;
        for (const Stmt& stmt : block) {
            if (m_kept.contains(stmt)) {
                out.push_back(withBodies(stmt, kept(stmt->body), kept(stmt->orElse)));
            }
        }
        return out;
    }

    const StmtTest& m_isChosen;
    Breaks m_breaks;
    std::unordered_set<Stmt> m_kept;
    std::unordered_set<Var> m_vars;
    std::unordered_set<Buffer> m_buffers;
    Slice m_slice;
};

/// A statement by which a loop may learn that someone else has written memory.
bool synchronises(const Stmt& stmt) {
    return stmt->kind == StmtKind::While || isCall(stmt, Op::SyncGrid) || isCall(stmt, Op::BarrierSync) ||
           (isCall(stmt, Op::MbarrierWait) && stmt->attrs.entries().empty()) ||
           (isCall(stmt, Op::Atomic) && stmt->args.size() > 2);
}

}  // namespace

Slice sliceOf(const Block& block, const StmtTest& isChosen, Breaks breaks) {
    return Slicer(isChosen, breaks).run(block);
}

std::string obstacleToRunningAhead(const Slice& slice, const Stmt& loop, const Kernel& kernel) {
    if (!slice.obstacle.empty()) {
        return slice.obstacle;
    }
    for (const Access& input : slice.inputs) {
        const std::string& name = input.buffer()->name;
        if (writes(loop->body, input.buffer())) {
            return fmt::format("it depends on {} (line {}), which the loop writes", name, input.stmt->origin.span.line);
        }
        if (anyStmt(loop->body, synchronises) && writes(kernel.body, input.buffer())) {
            return fmt::format("it depends on {}, which other threads may write while the loop waits for them", name);
        }
    }
    return "";
}

std::string obstacleToProducer(const Slice& slice, const Kernel& kernel) {
    std::unordered_set<Buffer> checked;
    for (const Access& input : slice.inputs) {
        if (checked.insert(input.buffer()).second &&
            (input.buffer()->scope != Scope::Global || writes(kernel.body, input.buffer()))) {
            return fmt::format("the loads depend on {} (line {}), which the kernel writes", input.buffer()->name,
                               input.stmt->origin.span.line);
        }
    }
    return usesVar(slice.code, kernel.threadIndex) ? "the loads depend on the thread index" : slice.obstacle;
}

Block withoutStatements(const Block& block, const StmtTest& isChosen) {
    Block out;  // in reverse, so that a Let meets its remaining users first
    for (std::size_t i = block.size(); i-- > 0;) {
        const Stmt& stmt = block[i];
        if (isChosen(stmt)) {
            continue;
        }
        const Stmt rest =
            withBodies(stmt, withoutStatements(stmt->body, isChosen), withoutStatements(stmt->orElse, isChosen));
        const bool emptied = rest != stmt && rest->body.empty() && rest->orElse.empty();
        const bool unused =
            stmt->kind == StmtKind::Let && !anyExpr(stmt->args[0], dependsOnWhenItRuns) && !usesVar(out, stmt->vars[0]);
        if (!emptied && !unused) {
            out.push_back(rest);
        }
    }
    std::ranges::reverse(out);
    return out;
}

}  // namespace tilescope
