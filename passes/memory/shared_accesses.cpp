#include "passes/memory/shared_accesses.h"

#include <algorithm>

#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "core/system/lists.h"

namespace tilescope {
namespace {

using List = SharedAccesses::List;

const List& listAt(const std::unordered_map<Stmt, List>& lists, const Stmt& stmt) {
    static const List none;
    const auto found = lists.find(stmt);
    return found == lists.end() ? none : found->second;
}

bool readsTensorMemory(const Stmt& stmt) {
    return isCall(stmt, Op::TcLoad) || (isCall(stmt, Op::Copy) && stmt->args[0]->buffer->scope == Scope::Tensor);
}

bool mayEnd(const Stmt& stmt, const SharedAccess& access) {
    switch (access.unit) {
        case AccessUnit::CpAsync: return isCall(stmt, Op::CpAsyncWait);
        case AccessUnit::TmaStore: return isCall(stmt, Op::TmaWait);
        case AccessUnit::Wgmma: return isCall(stmt, Op::WgmmaWait);
        case AccessUnit::TensorCore: return readsTensorMemory(stmt);
        case AccessUnit::TmaLoad:
            return isCall(stmt, Op::MbarrierWait) && barrierOf(stmt)->buffer == barrierOf(access.stmt)->buffer;
        case AccessUnit::Thread: break;
    }
    return false;
}

bool leavesGroupsPending(const Stmt& stmt) {
    const bool counts = isCall(stmt, Op::CpAsyncWait) || isCall(stmt, Op::TmaWait) || isCall(stmt, Op::WgmmaWait);
    return counts && !isInt(stmt->args[0], 0);
}

/// `if tid == 0: tma_wait(0)` is how the one thread that started the stores waits for them.
bool onlyWaitsForStores(const Stmt& branch) {
    return branch->orElse.empty() && std::ranges::all_of(branch->body, [](const Stmt& stmt) {
               return isCall(stmt, Op::TmaWait) || isCall(stmt, Op::TmaCommit);
           });
}

}  // namespace

AccessUnit unitOf(const Stmt& stmt) {
    if (stmt->kind != StmtKind::Call) {
        return AccessUnit::Thread;
    }
    switch (stmt->op) {
        case Op::AsyncCopy:
        case Op::CpAsync: return AccessUnit::CpAsync;
        case Op::TmaCopy:
            return stmt->args[0]->buffer->scope == Scope::Global ? AccessUnit::TmaLoad : AccessUnit::TmaStore;
        case Op::TmaLoad: return AccessUnit::TmaLoad;
        case Op::TmaStore: return AccessUnit::TmaStore;
        case Op::Wgmma: return AccessUnit::Wgmma;
        case Op::TcMma: return AccessUnit::TensorCore;
        case Op::Gemm:
            if (!stmt->attrs.flag("asynchronous")) {
                return AccessUnit::Thread;
            }
            return stmt->args[2]->buffer->scope == Scope::Tensor ? AccessUnit::TensorCore : AccessUnit::Wgmma;
        default: return AccessUnit::Thread;
    }
}

Expr barrierOf(const Stmt& stmt) {
    for (std::size_t i = 0; stmt->kind == StmtKind::Call && i < stmt->args.size(); ++i) {
        if (useOf(stmt->op, i) == Use::Barrier) {
            return stmt->args[i];
        }
    }
    return {};
}

std::vector<Stmt> roleChain(const Stmt& stmt) {
    std::vector<Stmt> chain;
    for (Stmt link = stmt; link && roleOf(link); link = link->orElse.size() == 1 ? link->orElse.front() : nullptr) {
        chain.push_back(link);
    }
    return chain;
}

SharedAccesses::SharedAccesses(const Kernel& kernel) {
    forEachStmt(kernel.body, [&](const Stmt& stmt) { collect(stmt); });
    follow(kernel.body, m_neverEnded);
    // A pipeline's last iterations skip their refills, which the walk cannot see. No load is left unawaited.
    std::erase_if(m_neverEnded, [](const SharedAccess& access) { return access.unit == AccessUnit::TmaLoad; });
}

const List& SharedAccesses::startedBy(const Stmt& stmt) const {
    return listAt(m_started, stmt);
}

const List& SharedAccesses::endedBy(const Stmt& stmt) const {
    return listAt(m_ended, stmt);
}

SharedAccesses::Bytes SharedAccesses::bytesOf(const Buffer& buffer) const {
    const std::optional<std::int64_t> offset = buffer->base ? asInt(m_allocs.at(buffer)->args[0]) : 0;
    if (!offset) {
        return {0, storageBytes(buffer->base)};
    }
    return {*offset, *offset + storageBytes(buffer)};
}

bool SharedAccesses::overlap(const Buffer& a, const Buffer& b) const {
    if (storageOf(a) != storageOf(b)) {
        return false;
    }
    const Bytes first = bytesOf(a);
    const Bytes second = bytesOf(b);
    return first.begin < second.end && second.begin < first.end;
}

std::vector<Buffer> SharedAccesses::describedBuffers(const Exprs& values) const {
    std::vector<Buffer> buffers;
    for (const Expr& value : values) {
        forEachExpr(value, [&](const Expr& part) {
            if (part->kind == ExprKind::MatrixDescriptor) {
                buffers.push_back(part->args[0]->buffer);
            } else if (const auto named = m_descriptors.find(part); named != m_descriptors.end()) {
                buffers.insert(buffers.end(), named->second.begin(), named->second.end());
            }
        });
    }
    return buffers;
}

void SharedAccesses::collect(const Stmt& stmt) {
    if (stmt->kind == StmtKind::Alloc) {
        m_allocs[stmt->buffer] = stmt;
    }
    const std::vector<Buffer> described = describedBuffers(stmt->args);
    if (stmt->kind == StmtKind::Let && !described.empty()) {
        m_descriptors[stmt->vars[0]] = described;
        return;
    }
    const AccessUnit unit = unitOf(stmt);
    for (const Buffer& buffer : described) {
        addOnce(m_started[stmt], {wholeRegion(buffer), stmt, false, unit});
    }
    for (const Access& access : ownAccesses(stmt)) {
        if (access.buffer()->scope != Scope::Shared || std::ranges::count(described, access.buffer()) > 0) {
            continue;
        }
        // The thread itself reads the indices that stand inside an operand.
        const bool byUnit =
            access.buffer()->type != DType::MBarrier && std::ranges::count(stmt->args, access.place) > 0;
        addOnce(m_started[stmt], {access.place, stmt, access.writes, byUnit ? unit : AccessUnit::Thread});
    }
}

void SharedAccesses::endAt(const Stmt& stmt, List& inFlight) {
    for (const SharedAccess& access : inFlight) {
        if (mayEnd(stmt, access)) {
            addOnce(m_ended[stmt], access);
        }
    }
    if (!leavesGroupsPending(stmt)) {
        std::erase_if(inFlight, [&](const SharedAccess& access) { return mayEnd(stmt, access); });
    }
}

void SharedAccesses::follow(const Block& block, List& inFlight) {
    for (const Stmt& stmt : block) {
        endAt(stmt, inFlight);
        for (const SharedAccess& access : startedBy(stmt)) {
            if (access.unit != AccessUnit::Thread) {
                addOnce(inFlight, access);
            }
        }
        if (isLoop(stmt)) {
            // The loop may not run at all, and one iteration may wait for what the one before started.
            for (std::size_t known = SIZE_MAX; known != inFlight.size();) {
                known = inFlight.size();
                List atEnd = inFlight;
                follow(stmt->body, atEnd);
                std::ranges::for_each(atEnd, [&](const SharedAccess& access) { addOnce(inFlight, access); });
            }
        } else if (stmt->kind == StmtKind::If) {
            List otherwise = onlyWaitsForStores(stmt) ? List{} : inFlight;
            follow(stmt->body, inFlight);
            follow(stmt->orElse, otherwise);
            std::ranges::for_each(otherwise, [&](const SharedAccess& access) { addOnce(inFlight, access); });
        }
    }
}

}  // namespace tilescope
