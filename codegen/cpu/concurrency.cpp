#include "codegen/cpu/concurrency.h"

#include <algorithm>

#include "core/ir/visit.h"

namespace tilescope::cpu {
namespace {

bool worksOnTiles(const Stmt& stmt) {
    const auto isPrivate = [](const Expr& arg) {
        return arg->kind == ExprKind::Region && arg->buffer->scope == Scope::Local;
    };
    return isLoop(stmt, LoopKind::Parallel) || (isTileOp(stmt) && std::ranges::none_of(stmt->args, isPrivate));
}

bool isAnyOf(const Stmt& stmt, std::initializer_list<Op> ops) {
    return stmt->kind == StmtKind::Call && std::ranges::count(ops, stmt->op) != 0;
}

bool writesShared(const Access& access) {
    return access.writes && access.buffer()->scope == Scope::Shared;
}

bool escapesBarriers(const Stmt& stmt) {
    return stmt->kind == StmtKind::Return || stmt->attrs.flag("asynchronous") ||
           isAnyOf(stmt, {Op::AsyncCopy, Op::TmaCopy, Op::CpAsync, Op::TmaLoad});
}

/// Whether a break or continue in `block`, outside its loops, depends on the thread.
bool jumpsApart(const Block& block, const Uniformity& uniformity, bool divergent) {
    return std::ranges::any_of(block, [&](const Stmt& stmt) {
        if (stmt->kind != StmtKind::If) {
            return divergent && isLoopJump(stmt);
        }
        const bool diverges = divergent || !uniformity.isUniform(stmt->args[0]);
        return jumpsApart(stmt->body, uniformity, diverges) || jumpsApart(stmt->orElse, uniformity, diverges);
    });
}

}  // namespace

Concurrency::Concurrency(const Module& module, const Kernel& kernel, const std::vector<ParamUse>& uses)
    : m_kernel(kernel),
      m_uniformity(kernel),
      m_barriersOrderAll(!anyStmt(kernel.body, escapesBarriers)),
      m_hasTiles(anyStmt(kernel.body, worksOnTiles)) {
    for (std::size_t position = 0; position < uses.size(); ++position) {
        if (uses[position].written) {
            m_writtenTensors.insert(module.params[position].buffer);
        }
    }
}

bool Concurrency::keepsThreadsTogether(const Stmt& stmt) const {
    const bool isBranch = stmt->kind == StmtKind::If && !roleOf(stmt);
    const bool isSerial =
        stmt->kind == StmtKind::While || (stmt->kind == StmtKind::For && stmt->loop != LoopKind::Parallel);
    if ((!isBranch && !isSerial) || stmt->attrs.flag("independent")) {
        return false;
    }
    const auto needsAll = [](const Stmt& inner) { return worksOnTiles(inner) || isCall(inner, Op::SyncThreads); };
    const bool uniform =
        m_uniformity.isUniform(stmt->args[0]) && (isBranch || !jumpsApart(stmt->body, m_uniformity, false));
    return uniform || anyStmt(stmt->body, needsAll) || anyStmt(stmt->orElse, needsAll);
}

bool Concurrency::isOrderedInside(const Stmt& stmt, bool inBranch) const {
    const auto ordersItself = [](const Stmt& inner) {
        return isJump(inner) || roleOf(inner) || isCollective(inner) ||
               (inner->kind == StmtKind::Call && !isAnyOf(inner, {Op::Atomic, Op::Print, Op::Assert, Op::Assume}));
    };
    const bool splits =
        stmt->kind == StmtKind::If || (inBranch && stmt->kind == StmtKind::For && keepsThreadsTogether(stmt));
    return m_kernel.implicitOrdering && splits && !anyStmt({stmt}, ordersItself) &&
           std::ranges::any_of(accessesIn({stmt}), writesShared);
}

bool Concurrency::isChangeable(const Access& access) const {
    const Buffer storage = storageOf(access.buffer());
    return storage->scope == Scope::Shared || m_writtenTensors.contains(storage);
}

bool Concurrency::needsOrderItself(const Stmt& stmt) const {
    // Until threads are assigned to the work, nothing but program order can be asked of it, in any memory.
    if (!m_kernel.implicitOrdering && !m_hasTiles) {
        return false;
    }
    return isAnyOf(stmt, {Op::Wgmma, Op::TcMma, Op::TcLoad, Op::TcStore, Op::TmemDealloc}) ||
           std::ranges::any_of(ownAccesses(stmt), [&](const Access& access) {
               const Scope scope = storageOf(access.buffer())->scope;
               return isChangeable(access) || scope == Scope::Tensor || (scope == Scope::Fragment && m_hasTiles);
           });
}

bool Concurrency::needsOrder(const Stmt& stmt) const {
    return anyStmt({stmt}, [&](const Stmt& inner) { return needsOrderItself(inner); });
}

bool Concurrency::polls(const Stmt& loop) const {
    return loop->kind == StmtKind::While && !anyStmt(loop->body, worksOnTiles) &&
           std::ranges::any_of(accessesIn({loop}),
                               [&](const Access& access) { return access.reads && isChangeable(access); });
}

bool Concurrency::isBetweenBarriers(const Block& block, std::size_t position) const {
    const auto isBarrier = [&](const Stmt& stmt) {
        return isCall(stmt, Op::SyncThreads) ||
               (isCall(stmt, Op::BarrierSync) && isInt(stmt->args[1], m_kernel.threads));
    };
    const auto here = block.begin() + static_cast<std::ptrdiff_t>(position);
    const auto before = std::find_if(std::make_reverse_iterator(here), block.rend(), isBarrier);
    const auto after = std::find_if(here, block.end(), isBarrier);
    const bool isClosed = after != block.end() || &block == &m_kernel.body;
    if (!m_barriersOrderAll || before == block.rend() || !isClosed) {
        return false;
    }
    return !anyStmt(Block(before.base(), after), [&](const Stmt& stmt) {
        return isLoopJump(stmt) || isBarrier(stmt) || std::ranges::any_of(ownAccesses(stmt), writesShared);
    });
}

bool Concurrency::blocksCommunicate() const {
    const auto readsWrittenTensor = [&](const Access& access) {
        return access.reads && m_writtenTensors.contains(storageOf(access.buffer()));
    };
    return anyStmt(m_kernel.body, [&](const Stmt& stmt) {
        return isCall(stmt, Op::SyncGrid) ||
               (polls(stmt) && std::ranges::any_of(accessesIn({stmt}), readsWrittenTensor));
    });
}

bool Concurrency::lanesCommunicate() const {
    const auto needsWholeWarp = [](const Stmt& stmt) {
        return isAnyOf(stmt, {Op::SyncWarp, Op::Ldmatrix, Op::Stmatrix, Op::Mma, Op::Wgmma, Op::TmemAlloc});
    };
    const auto spins = [&](const Stmt& stmt) {
        return polls(stmt) && anyStmt(stmt->body, [](const Stmt& inner) {
                   return isCall(inner, Op::Atomic) && inner->args.size() > 2;
               });
    };
    return anyStmt(m_kernel.body, spins) && !anyStmt(m_kernel.body, needsWholeWarp) &&
           !anyExpr(m_kernel.body, [](const Expr& expr) { return isWarpCollective(expr->kind); });
}

}  // namespace tilescope::cpu
