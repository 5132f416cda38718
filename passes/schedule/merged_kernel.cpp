#include "passes/schedule/merged_kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

/// What differs between blocks that are neighbours along one axis of the grid.
class BlockDependence {
public:
    BlockDependence(const Kernel& kernel, int axis);

    /// True if each block must run `stmt` for itself. Of a loop or a branch that they all take alike, false.
    bool differs(const Stmt& stmt) const;

private:
    bool differs(const Buffer& buffer) const;
    bool differs(const Expr& expr) const;
    bool isTakenAlike(const Stmt& stmt) const;
    void mark(const Block& block);

    std::unordered_set<Var> m_vars;
    std::unordered_set<Buffer> m_buffers;
};

BlockDependence::BlockDependence(const Kernel& kernel, int axis) : m_vars{kernel.blockIndex[axis]} {
    // What a loop writes late may be read early.
    for (std::size_t known = 0; known != m_vars.size() + m_buffers.size();) {
        known = m_vars.size() + m_buffers.size();
        mark(kernel.body);
    }
}

bool BlockDependence::differs(const Buffer& buffer) const {
    return m_buffers.contains(buffer) || m_buffers.contains(storageOf(buffer));
}

bool BlockDependence::differs(const Expr& expr) const {
    return anyExpr(expr,
                   [&](const Expr& part) { return m_vars.contains(part) || (part->buffer && differs(part->buffer)); });
}

bool BlockDependence::isTakenAlike(const Stmt& stmt) const {
    const bool control = stmt->kind == StmtKind::If ||
                         (isLoop(stmt) && !isLoop(stmt, LoopKind::Parallel) && !isLoop(stmt, LoopKind::Vectorized));
    return control && std::ranges::none_of(stmt->args, [&](const Expr& arg) { return differs(arg); });
}

bool BlockDependence::differs(const Stmt& stmt) const {
    const auto writesGlobal = [](const Access& a) { return a.writes && a.buffer()->scope == Scope::Global; };
    return !isTakenAlike(stmt) && anyStmt({stmt}, [&](const Stmt& part) {
        return (part->buffer && differs(part->buffer)) || std::ranges::any_of(ownAccesses(part), writesGlobal) ||
               std::ranges::any_of(part->args, [&](const Expr& arg) { return differs(arg); });
    });
}

void BlockDependence::mark(const Block& block) {
    for (const Stmt& stmt : block) {
        if (!differs(stmt)) {
            mark(stmt->body);
            mark(stmt->orElse);
            continue;
        }
        m_vars.insert(stmt->vars.begin(), stmt->vars.end());
        if (stmt->buffer) {
            m_buffers.insert(stmt->buffer);
        }
        for (const Access& access : accessesIn({stmt})) {
            if (access.writes && access.buffer()->scope != Scope::Global) {
                m_buffers.insert(storageOf(access.buffer()));
            }
        }
    }
}

/// Rewrites statements of the first block for one of its neighbours, and remembers what they declared.
class Neighbour : public Rewriter {
public:
    explicit Neighbour(std::string suffix) : m_suffix(std::move(suffix)) {}

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        for (const Var& var : stmt->vars) {
            m_vars[var] = makeVar(stmt->kind == StmtKind::Let ? var->name + m_suffix : var->name, var->type);
        }
        if (stmt->kind == StmtKind::Alloc) {
            BufferNode buffer = *stmt->buffer;
            buffer.name += m_suffix;
            m_buffers[stmt->buffer] = makeBuffer(std::move(buffer));
        }
        StmtNode node = *rewriteParts(stmt);
        node.vars = rewriteExprs(stmt->vars);
        out.push_back(makeStmt(std::move(node)));
    }

private:
    std::string m_suffix;
};

Block inStep(const Block& block, const BlockDependence& dependence, std::deque<Neighbour>& neighbours) {
    Block out;
    for (const Stmt& stmt : block) {
        if (!dependence.differs(stmt)) {
            Block body = inStep(stmt->body, dependence, neighbours);
            out.push_back(withBodies(stmt, std::move(body), inStep(stmt->orElse, dependence, neighbours)));
            continue;
        }
        out.push_back(stmt);
        for (Neighbour& neighbour : neighbours) {
            neighbour.rewriteStmt(stmt, out);
        }
    }
    return out;
}

}  // namespace

bool canMergeBlocks(const Kernel& kernel) {
    const auto needsOwnBlock = [](const Stmt& stmt) {
        constexpr std::array plainCalls{Op::Copy, Op::Fill, Op::Gemm, Op::Atomic, Op::Assume};
        const Buffer& buffer = stmt->buffer;
        return isJump(stmt) || roleOf(stmt) ||
               (stmt->kind == StmtKind::Call && std::ranges::count(plainCalls, stmt->op) == 0) ||
               (buffer && (buffer->scope == Scope::Tensor || !asShape(buffer->shape) || !asShape(buffer->strides)));
    };
    const auto seesLaunch = [](const Expr& expr) {
        return expr->kind == ExprKind::GridDim || (expr->kind >= ExprKind::SmId && expr->kind <= ExprKind::GlobalTimer);
    };
    return kernel.implicitOrdering && !mayWaitForOtherBlocks(kernel) && !anyStmt(kernel.body, needsOwnBlock) &&
           !anyExpr(kernel.body, seesLaunch);
}

Kernel mergeAlong(const Kernel& kernel, int axis, int count) {
    const Var& index = kernel.blockIndex[axis];
    Kernel merged = kernel;
    merged.grid[axis] = kernel.grid[axis] / count;
    merged.blockIndex[axis] = makeVar(index->name + "_group");
    const Expr first = merged.blockIndex[axis] * count;
    merged.body = {makeLet(kernel.origin, index, first)};
    std::deque<Neighbour> neighbours;
    for (int offset = 1; offset < count; ++offset) {
        neighbours.emplace_back(fmt::format("_{}{}", "xyz"[axis], offset))
            .rewriteStmt(makeLet(kernel.origin, index, first + offset), merged.body);
    }
    append(merged.body, inStep(kernel.body, BlockDependence(kernel, axis), neighbours));
    return merged;
}

}  // namespace tilescope
