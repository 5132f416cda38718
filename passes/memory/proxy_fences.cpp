#include "passes/memory/proxy_fences.h"

#include <algorithm>
#include <span>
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

bool holdsAlike(const SharedAccesses::List& uses, const SharedAccess& access) {
    return std::ranges::any_of(
        uses, [&](const SharedAccess& use) { return use.buffer() == access.buffer() && use.writes == access.writes; });
}

class FencePlacer {
public:
    explicit FencePlacer(const Kernel& kernel) : m_kernel(kernel), m_accesses(kernel), m_role{0, kernel.threads} {}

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
            if (isLoop(stmt) && anyStmt(stmt->body, publishes)) {
                out.push_back(placeInLoop(std::span(block).subspan(i), usedFrom[i], unfenced));
                continue;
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
                if (usesAsyncProxy(access.unit) && !holdsAlike(uses, access)) {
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

    void noteOwnAccesses(const Stmt& stmt, const SharedAccesses::List& usedLater, Unfenced& unfenced) const {
        for (const SharedAccess& access : m_accesses.startedBy(stmt)) {
            if (access.unit == AccessUnit::Thread) {
                note(access, usedLater, unfenced);
            }
        }
        for (const SharedAccess& access : m_accesses.endedBy(stmt)) {
            if (access.unit == AccessUnit::CpAsync) {
                note(access, usedLater, unfenced);
            }
        }
    }

    /// A fence waits for all of the thread's accesses, those to global memory too. So the loop that starts `rest` gets
    /// none for uses that cannot begin while it runs: those behind a later barrier, and fills of rings that it does
    /// not turn.
    Stmt placeInLoop(std::span<const Stmt> rest, const SharedAccesses::List& usedLater, Unfenced& unfenced) {
        const Stmt& loop = rest.front();
        const auto barrier = std::ranges::find_if(rest, [](const Stmt& s) { return isCall(s, Op::SyncThreads); });
        const Block unguarded(rest.begin(), barrier);
        SharedAccesses::List near = usedLater;
        if (barrier != rest.end() && !anyStmt(unguarded, isJump)) {
            near = usedByOtherRoles();
            std::ranges::for_each(unguarded, [&](const Stmt& stmt) { near = withProxyUses(near, stmt); });
        }
        SharedAccesses::List during;
        SharedAccesses::List after;
        for (const SharedAccess& use : usedLater) {
            const auto awaits = [&](const Stmt& stmt) {
                return isCall(stmt, Op::MbarrierWait) && barrierOf(stmt)->buffer == barrierOf(use.stmt)->buffer;
            };
            const bool idleRing = use.unit == AccessUnit::TmaLoad && m_accesses.attrsOf(use.buffer()).flag("ring") &&
                                  !anyStmt(loop->body, awaits) && !holdsAlike(withProxyUses({}, loop), use);
            (holdsAlike(near, use) && !idleRing ? during : after).push_back(use);
        }
        const Stmt placed = placeWithin(loop, during, unfenced);
        forEachStmt({loop}, [&](const Stmt& stmt) { noteOwnAccesses(stmt, after, unfenced); });
        return placed;
    }

    SharedAccesses::List usesOutside(const Block& block, const Stmt& role, SharedAccesses::List uses) const {
        for (const Stmt& stmt : block) {
            uses = stmt->kind == StmtKind::Call ? withProxyUses(std::move(uses), stmt) : uses;
            uses = stmt == role ? uses : usesOutside(stmt->body, role, std::move(uses));
            uses = usesOutside(stmt->orElse, role, std::move(uses));
        }
        return uses;
    }

    /// Worked out only when a loop asks, since each instruction that one thread issues is a role too.
    const SharedAccesses::List& usedByOtherRoles() {
        const auto [known, isNew] = m_usedOutside.try_emplace(m_roleStmt);
        if (isNew && m_roleStmt) {
            known->second = usesOutside(m_kernel.body, m_roleStmt, {});
        }
        return known->second;
    }

    Stmt placeWithin(const Stmt& stmt, const SharedAccesses::List& usedLater, Unfenced& unfenced) {
        if (usedLater.empty()) {
            return stmt;
        }
        Unfenced inBody;
        noteOwnAccesses(stmt, usedLater, inBody);
        // What a condition or an extent reads is still unfenced in either branch, and if the loop never runs.
        Unfenced inElse = inBody;
        const ThreadRange outer = std::exchange(m_role, roleOf(stmt).value_or(m_role));
        const Stmt outerStmt = m_roleStmt;
        m_roleStmt = roleOf(stmt) ? stmt : outerStmt;
        Block body = place(stmt->body, usedLater, inBody);
        m_role = outer;
        m_roleStmt = outerStmt;
        Block orElse = place(stmt->orElse, usedLater, inElse);
        if (isLoop(stmt)) {
            fenceBefore(Block(body), inBody, body);
        }
        unfenced.join(inBody);
        unfenced.join(inElse);
        return withBodies(stmt, std::move(body), std::move(orElse));
    }

    const Kernel& m_kernel;
    SharedAccesses m_accesses;
    ThreadRange m_role;
    Stmt m_roleStmt;  // null outside all roles
    std::unordered_map<Stmt, SharedAccesses::List> m_usedOutside;
};

}  // namespace

Block insertProxyFences(const Kernel& kernel) {
    Unfenced unfenced;
    return FencePlacer(kernel).place(kernel.body, {}, unfenced);
}

}  // namespace tilescope
