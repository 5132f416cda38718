#include "passes/memory/proxy_fences.h"

#include <algorithm>
#include <utility>

#include "core/ir/visit.h"

namespace tilescope {
namespace {

/// A statement after which the asynchronous proxy may act on memory that this thread has used.
bool publishes(const Stmt& stmt) {
    constexpr std::array signals{Op::SyncThreads, Op::BarrierSync,    Op::BarrierArrive,         Op::SyncGrid,
                                 Op::SyncWarp,    Op::MbarrierArrive, Op::MbarrierArriveExpectTx};
    return isJump(stmt) || usesAsyncProxy(unitOf(stmt)) ||
           std::ranges::any_of(signals, [&](Op op) { return isCall(stmt, op); });
}

/// The last write and the last read that need a fence and have not had one; null for none.
struct Unfenced {
    Stmt write;
    Stmt read;

    void join(const Unfenced& other) {
        write = other.write ? other.write : write;
        read = other.read ? other.read : read;
    }
};

class FencePlacer {
public:
    explicit FencePlacer(const Kernel& kernel) : m_accesses(kernel), m_role{0, kernel.threads} {}

    /// `usedAfter` is what the asynchronous proxy may do once `block` is over.
    Block place(const Block& block, SharedAccesses::List usedAfter, Unfenced& unfenced) {
        std::vector<SharedAccesses::List> usedFrom(block.size() + 1);
        usedFrom.back() = std::move(usedAfter);
        for (std::size_t i = block.size(); i-- > 0;) {
            usedFrom[i] = withProxyUses(usedFrom[i + 1], block[i]);
        }
        Block out;
        for (std::size_t i = 0; i < block.size(); ++i) {
            const Stmt& stmt = block[i];
            if (isCall(stmt, Op::FenceProxyAsync)) {
                unfenced = {};
            }
            fenceBefore({stmt}, unfenced, out);
            if (finishesReads(stmt)) {
                unfenced.read = nullptr;
            }
            // In a loop, and among roles, what stands earlier in the text may run later.
            const bool wraps = isLoop(stmt) || roleOf(stmt);
            out.push_back(placeWithin(stmt, usedFrom[wraps ? i : i + 1], unfenced));
        }
        return out;
    }

private:
    /// A hardware barrier waits for the thread's loads. The warp barriers and mbarriers of smaller roles do not.
    bool finishesReads(const Stmt& stmt) const {
        const bool wholeWarps = m_role.size() > warpSize && m_role.begin % warpSize == 0 && m_role.end % warpSize == 0;
        return isCall(stmt, Op::BarrierSync) || (isCall(stmt, Op::SyncThreads) && wholeWarps);
    }

    bool publishesReads(const Block& block) const {
        for (const Stmt& stmt : block) {
            if (finishesReads(stmt)) {
                return false;
            }
            const bool onlyReads = unitOf(stmt) != AccessUnit::Thread && unitOf(stmt) != AccessUnit::TmaLoad;
            if ((publishes(stmt) && !onlyReads) ||
                (roleOf(stmt) ? anyStmt({stmt}, publishes)
                              : publishesReads(stmt->body) || publishesReads(stmt->orElse))) {
                return true;
            }
        }
        return false;
    }

    /// Appends a fence to `out` if `next` needs one.
    void fenceBefore(const Block& next, Unfenced& unfenced, Block& out) const {
        if ((unfenced.write && anyStmt(next, publishes)) || (unfenced.read && publishesReads(next))) {
            out.push_back(makeCall((unfenced.write ? unfenced.write : unfenced.read)->origin, Op::FenceProxyAsync));
            unfenced = {};
        }
    }

    SharedAccesses::List withProxyUses(SharedAccesses::List uses, const Stmt& root) const {
        forEachStmt({root}, [&](const Stmt& stmt) {
            for (const SharedAccess& access : m_accesses.startedBy(stmt)) {
                const auto alike = [&](const SharedAccess& use) {
                    return use.buffer() == access.buffer() && use.writes == access.writes;
                };
                if (usesAsyncProxy(access.unit) && std::ranges::none_of(uses, alike)) {
                    uses.push_back(access);
                }
            }
        });
        return uses;
    }

    void note(const SharedAccess& access, const SharedAccesses::List& usedLater, Unfenced& unfenced) const {
        const bool conflicts = std::ranges::any_of(usedLater, [&](const SharedAccess& use) {
            return (access.writes || use.writes) && m_accesses.overlap(access.buffer(), use.buffer());
        });
        if (conflicts) {
            (access.writes ? unfenced.write : unfenced.read) = access.stmt;
        }
    }

    Stmt placeWithin(const Stmt& stmt, const SharedAccesses::List& usedLater, Unfenced& unfenced) {
        if (usedLater.empty()) {
            return stmt;
        }
        Unfenced inBody;
        for (const SharedAccess& access : m_accesses.startedBy(stmt)) {
            if (access.unit == AccessUnit::Thread) {
                note(access, usedLater, inBody);
            }
        }
        for (const SharedAccess& access : m_accesses.endedBy(stmt)) {
            if (access.unit == AccessUnit::CpAsync) {
                note(access, usedLater, inBody);
            }
        }
        // What a condition or an extent reads is still unfenced in either branch, and if the loop never runs.
        Unfenced inElse = inBody;
        const ThreadRange outer = std::exchange(m_role, roleOf(stmt).value_or(m_role));
        Block body = place(stmt->body, usedLater, inBody);
        m_role = outer;
        Block orElse = place(stmt->orElse, usedLater, inElse);
        if (isLoop(stmt)) {
            fenceBefore(Block(body), inBody, body);
        }
        unfenced.join(inBody);
        unfenced.join(inElse);
        return withBodies(stmt, std::move(body), std::move(orElse));
    }

    SharedAccesses m_accesses;
    ThreadRange m_role;
};

}  // namespace

Block insertProxyFences(const Kernel& kernel) {
    Unfenced unfenced;
    return FencePlacer(kernel).place(kernel.body, {}, unfenced);
}

}  // namespace tilescope
