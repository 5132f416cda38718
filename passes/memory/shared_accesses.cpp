#include "passes/memory/shared_accesses.h"

#include <algorithm>
#include <boost/dynamic_bitset.hpp>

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

bool countsGroups(const Stmt& stmt) {
    return isCall(stmt, Op::CpAsyncWait) || isCall(stmt, Op::TmaWait) || isCall(stmt, Op::WgmmaWait);
}

bool isWait(const Stmt& stmt) {
    return countsGroups(stmt) || isCall(stmt, Op::MbarrierWait) || readsTensorMemory(stmt);
}

bool leavesGroupsPending(const Stmt& stmt) {
    return countsGroups(stmt) && !isInt(stmt->args[0], 0);
}

/// `if tid == 0: tma_wait(0)` is how the one thread that started the stores waits for them.
bool onlyWaitsForStores(const Stmt& branch) {
    return branch->orElse.empty() && std::ranges::all_of(branch->body, [](const Stmt& stmt) {
               return isCall(stmt, Op::TmaWait) || isCall(stmt, Op::TmaCommit);
           });
}

SharedAccesses::Bytes bytesDeclaredBy(const Stmt& alloc) {
    const Buffer& buffer = alloc->buffer;
    const std::optional<std::int64_t> offset = buffer->base ? asInt(alloc->args[0]) : 0;
    if (!offset) {
        return {buffer->base, 0, storageBytes(buffer->base)};
    }
    return {storageOf(buffer), *offset, *offset + storageBytes(buffer)};
}

/// Follows the asynchronous accesses along every path, to the statements that may end them.
class FlightTracker {
public:
    FlightTracker(const Kernel& kernel, const SharedAccesses& accesses) : m_kernel(kernel) {
        forEachStmt(kernel.body, [&](const Stmt& stmt) {
            for (const SharedAccess& access : accesses.startedBy(stmt)) {
                if (access.unit != AccessUnit::Thread) {
                    m_started[stmt].push_back(m_accesses.size());
                    m_accesses.push_back(access);
                }
            }
        });
    }

    /// Fills `ended`, and returns what may be in flight at the kernel's end.
    List run(std::unordered_map<Stmt, List>& ended) {
        Set inFlight(m_accesses.size());
        Set atJumps = inFlight;
        follow(m_kernel.body, inFlight, atJumps);
        for (const auto& [stmt, accesses] : m_ended) {
            ended[stmt] = listOf(accesses);
        }
        return listOf(inFlight);
    }

private:
    using Set = boost::dynamic_bitset<>;  // a bit for each of m_accesses

    List listOf(const Set& set) const {
        List list;
        for (std::size_t i = set.find_first(); i != Set::npos; i = set.find_next(i)) {
            list.push_back(m_accesses[i]);
        }
        return list;
    }

    void endAt(const Stmt& wait, Set& inFlight) {
        for (std::size_t i = inFlight.find_first(); i != Set::npos; i = inFlight.find_next(i)) {
            if (mayEnd(wait, m_accesses[i])) {
                m_ended.try_emplace(wait, inFlight.size()).first->second.set(i);
                inFlight[i] = leavesGroupsPending(wait);
            }
        }
    }

    /// `atJumps` gathers what is in flight at the breaks and continues of the loop around `block`.
    void follow(const Block& block, Set& inFlight, Set& atJumps) {
        for (const Stmt& stmt : block) {
            if (isWait(stmt)) {
                endAt(stmt, inFlight);
            }
            if (const auto started = m_started.find(stmt); started != m_started.end()) {
                std::ranges::for_each(started->second, [&](std::size_t i) { inFlight.set(i); });
            }
            if (isLoopJump(stmt)) {
                atJumps |= inFlight;
            } else if (isLoop(stmt)) {
                followLoop(stmt, inFlight);
            } else if (stmt->kind == StmtKind::If) {
                Set otherwise = onlyWaitsForStores(stmt) ? Set(inFlight.size()) : inFlight;
                follow(stmt->body, inFlight, atJumps);
                follow(stmt->orElse, otherwise, atJumps);
                inFlight |= otherwise;
            }
        }
    }

    /// The loop may not run at all, and one iteration may wait for what the one before started.
    void followLoop(const Stmt& loop, Set& inFlight) {
        for (std::size_t known = SIZE_MAX; known != inFlight.count();) {
            known = inFlight.count();
            Set atEnd = inFlight;
            follow(loop->body, atEnd, inFlight);
            inFlight |= atEnd;
        }
    }

    const Kernel& m_kernel;
    List m_accesses;
    std::unordered_map<Stmt, std::vector<std::size_t>> m_started;
    std::unordered_map<Stmt, Set> m_ended;
};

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
    m_neverEnded = FlightTracker(kernel, *this).run(m_ended);
    // A pipeline's last iterations skip their refills, which the walk cannot see. No load is left unawaited.
    std::erase_if(m_neverEnded, [](const SharedAccess& access) { return access.unit == AccessUnit::TmaLoad; });
}

const List& SharedAccesses::startedBy(const Stmt& stmt) const {
    return listAt(m_started, stmt);
}

const List& SharedAccesses::endedBy(const Stmt& stmt) const {
    return listAt(m_ended, stmt);
}

bool SharedAccesses::overlap(const Buffer& a, const Buffer& b) const {
    return storageOf(a) == storageOf(b) && bytesOf(a).overlaps(bytesOf(b));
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
        if (stmt->buffer->scope == Scope::Shared) {
            m_bytes[stmt->buffer] = bytesDeclaredBy(stmt);
        }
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

}  // namespace tilescope
