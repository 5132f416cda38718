#include "passes/memory/proxy_fences.h"

#include <algorithm>

#include "core/ir/visit.h"

namespace tilescope {
namespace {

/// A statement after which the asynchronous proxy may act on what this thread wrote.
bool publishes(const Stmt& stmt) {
    constexpr std::array signals{Op::SyncThreads, Op::BarrierSync,    Op::BarrierArrive,         Op::SyncGrid,
                                 Op::SyncWarp,    Op::MbarrierArrive, Op::MbarrierArriveExpectTx};
    return isJump(stmt) || usesAsyncProxy(unitOf(stmt)) ||
           std::ranges::any_of(signals, [&](Op op) { return isCall(stmt, op); });
}

class FencePlacer {
public:
    explicit FencePlacer(const Kernel& kernel) : m_accesses(kernel) {}

    /// `unfenced` is the last write that no fence has followed yet, or null.
    Block place(const Block& block, std::vector<Buffer> usedAfter, Stmt& unfenced) {
        std::vector<std::vector<Buffer>> usedFrom(block.size() + 1);
        usedFrom.back() = std::move(usedAfter);
        for (std::size_t i = block.size(); i-- > 0;) {
            usedFrom[i] = withProxyUses(usedFrom[i + 1], block[i]);
        }
        Block out;
        for (std::size_t i = 0; i < block.size(); ++i) {
            const Stmt& stmt = block[i];
            if (isCall(stmt, Op::FenceProxyAsync)) {
                unfenced = nullptr;
            } else if (unfenced && anyStmt({stmt}, publishes)) {
                flush(out, unfenced);
            }
            // In a loop, and among roles, what stands earlier in the text may run later.
            const bool wraps = isLoop(stmt) || roleOf(stmt);
            out.push_back(placeWithin(stmt, usedFrom[wraps ? i : i + 1], unfenced));
        }
        return out;
    }

private:
    static void flush(Block& out, Stmt& unfenced) {
        if (unfenced) {
            out.push_back(makeCall(unfenced->origin, Op::FenceProxyAsync));
            unfenced = nullptr;
        }
    }

    std::vector<Buffer> withProxyUses(std::vector<Buffer> buffers, const Stmt& root) const {
        forEachStmt({root}, [&](const Stmt& stmt) {
            for (const SharedAccess& access : m_accesses.startedBy(stmt)) {
                if (usesAsyncProxy(access.unit) && std::ranges::count(buffers, access.buffer()) == 0) {
                    buffers.push_back(access.buffer());
                }
            }
        });
        return buffers;
    }

    bool writesAny(const SharedAccesses::List& accesses, AccessUnit unit, const std::vector<Buffer>& buffers) const {
        return std::ranges::any_of(accesses, [&](const SharedAccess& access) {
            return access.writes && access.unit == unit && std::ranges::any_of(buffers, [&](const Buffer& buffer) {
                       return m_accesses.overlap(access.buffer(), buffer);
                   });
        });
    }

    Stmt placeWithin(const Stmt& stmt, const std::vector<Buffer>& usedLater, Stmt& unfenced) {
        if (usedLater.empty()) {
            return stmt;
        }
        if (writesAny(m_accesses.startedBy(stmt), AccessUnit::Thread, usedLater) ||
            writesAny(m_accesses.endedBy(stmt), AccessUnit::CpAsync, usedLater)) {
            unfenced = stmt;
        }
        Stmt inBody;
        Stmt inElse;
        Block body = place(stmt->body, usedLater, inBody);
        Block orElse = place(stmt->orElse, usedLater, inElse);
        if (isLoop(stmt) && anyStmt(body, publishes)) {
            flush(body, inBody);
        }
        if (inBody || inElse) {
            unfenced = inBody ? inBody : inElse;
        }
        return withBodies(stmt, std::move(body), std::move(orElse));
    }

    SharedAccesses m_accesses;
};

}  // namespace

Block insertProxyFences(const Kernel& kernel) {
    Stmt unfenced;
    return FencePlacer(kernel).place(kernel.body, {}, unfenced);
}

}  // namespace tilescope
