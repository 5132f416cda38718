#include "passes/memory/proxy_fences.h"

#include <algorithm>
#include <boost/dynamic_bitset.hpp>
#include <map>
#include <unordered_set>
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

/// What the asynchronous proxy does in a kernel: each buffer that it reads, and each that it writes.
class ProxyUses {
public:
    using Set = boost::dynamic_bitset<>;  // a bit for each use

    ProxyUses(const Kernel& kernel, const SharedAccesses& accesses) : m_accesses(accesses) {
        forEachStmt(kernel.body, [&](const Stmt& stmt) {
            for (const SharedAccess& access : accesses.startedBy(stmt)) {
                if (usesAsyncProxy(access.unit) && m_positions.emplace(keyOf(access), m_uses.size()).second) {
                    m_uses.push_back(access);
                }
            }
        });
    }

    Set none() const { return Set(m_uses.size()); }

    /// By `root` and the statements within it.
    Set madeIn(const Stmt& root) const {
        Set uses = none();
        forEachStmt({root}, [&](const Stmt& stmt) {
            for (const SharedAccess& access : m_accesses.startedBy(stmt)) {
                if (usesAsyncProxy(access.unit)) {
                    uses.set(m_positions.at(keyOf(access)));
                }
            }
        });
        return uses;
    }

    const Set& conflictingWith(const SharedAccess& access) {
        const auto [known, isNew] = m_conflicts.try_emplace(keyOf(access));
        if (isNew) {
            known->second = where([&](const SharedAccess& use) {
                return (access.writes || use.writes) && m_accesses.overlap(access.buffer(), use.buffer());
            });
        }
        return known->second;
    }

    /// The fills of the rings that `loop` neither fills nor waits for.
    Set idleRingsOf(const Stmt& loop) const {
        std::unordered_set<Buffer> awaited;
        forEachStmt(loop->body, [&](const Stmt& stmt) {
            if (isCall(stmt, Op::MbarrierWait)) {
                awaited.insert(barrierOf(stmt)->buffer);
            }
        });
        const auto isNotAwaited = [&](const SharedAccess& use) {
            return use.unit == AccessUnit::TmaLoad && m_accesses.attrsOf(use.buffer()).flag("ring") &&
                   !awaited.contains(barrierOf(use.stmt)->buffer);
        };
        return where(isNotAwaited) - madeIn(loop);
    }

private:
    using Key = std::pair<Buffer, bool>;

    static Key keyOf(const SharedAccess& access) { return {access.buffer(), access.writes}; }

    Set where(const std::function<bool(const SharedAccess&)>& test) const {
        Set uses = none();
        for (std::size_t i = 0; i < m_uses.size(); ++i) {
            uses[i] = test(m_uses[i]);
        }
        return uses;
    }

    const SharedAccesses& m_accesses;
    SharedAccesses::List m_uses;
    std::map<Key, std::size_t> m_positions;
    std::map<Key, Set> m_conflicts;
};

using Uses = ProxyUses::Set;

/// What the asynchronous proxy may do from one statement of a block on.
struct Ahead {
    Uses all;
    std::optional<Uses> beforeBarrier;  // nothing unless a barrier in this block is sure to come
};

class FencePlacer {
public:
    explicit FencePlacer(const Kernel& kernel)
        : m_kernel(kernel), m_accesses(kernel), m_uses(kernel, m_accesses), m_role{0, kernel.threads} {
        forEachStmt(kernel.body, [&](const Stmt& stmt) {
            if (isCall(stmt, Op::CpAsync)) {
                std::ranges::copy(m_accesses.startedBy(stmt), std::back_inserter(m_asyncCopies));
            } else if (isCall(stmt, Op::CpAsyncMbarrierArrive)) {
                m_signalledByCopies.insert(storageOf(barrierOf(stmt)->buffer));
            }
        });
    }

    Block run() {
        Unfenced unfenced;
        return m_uses.none().empty() ? m_kernel.body : place(m_kernel.body, m_uses.none(), unfenced);
    }

private:
    /// For each statement of `block`, and for its end.
    std::vector<Ahead> lookAhead(const Block& block, const Uses& usedAfter) const {
        std::vector<Ahead> ahead(block.size() + 1);
        ahead.back().all = usedAfter;
        for (std::size_t i = block.size(); i-- > 0;) {
            const Ahead& next = ahead[i + 1];
            const Uses own = m_uses.madeIn(block[i]);
            ahead[i].all = next.all | own;
            if (isCall(block[i], Op::SyncThreads)) {
                ahead[i].beforeBarrier = m_uses.none();
            } else if (next.beforeBarrier && !anyStmt({block[i]}, isJump)) {
                ahead[i].beforeBarrier = *next.beforeBarrier | own;
            }
        }
        return ahead;
    }

    /// `usedAfter` is what the asynchronous proxy may do once `block` is over.
    Block place(const Block& block, const Uses& usedAfter, Unfenced& unfenced) {
        if (block.empty()) {
            return {};
        }
        const std::vector<Ahead> ahead = lookAhead(block, usedAfter);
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
                out.push_back(placeInLoop(stmt, ahead[i], unfenced));
                continue;
            }
            // In a loop, and among roles, what stands earlier in the text may run later.
            const bool wraps = isLoop(stmt) || roleOf(stmt);
            out.push_back(placeWithin(stmt, ahead[wraps ? i : i + 1].all, unfenced));
        }
        return out;
    }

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

    void note(const SharedAccess& access, const Uses& usedLater, Unfenced& unfenced) {
        if (m_uses.conflictingWith(access).intersects(usedLater)) {
            (access.writes ? unfenced.write : unfenced.read) = access.stmt;
        }
    }

    void noteOwnAccesses(const Stmt& stmt, const Uses& usedLater, Unfenced& unfenced) {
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
        // Threads whose copies signal a barrier never see them land, so the fence falls to those that wait for it.
        if (isCall(stmt, Op::MbarrierWait) && m_signalledByCopies.contains(storageOf(barrierOf(stmt)->buffer))) {
            for (const SharedAccess& copy : m_asyncCopies) {
                note(copy, usedLater, unfenced);
            }
        }
    }

    /// A fence waits for all of the thread's accesses, those to global memory too. So a loop gets none for uses
    /// that cannot begin while it runs: those behind a later barrier, and fills of rings that it does not turn.
    Stmt placeInLoop(const Stmt& loop, const Ahead& ahead, Unfenced& unfenced) {
        const Uses near = ahead.beforeBarrier ? ahead.all & (*ahead.beforeBarrier | usedByOtherRoles()) : ahead.all;
        const Uses during = near - m_uses.idleRingsOf(loop);
        const Uses after = ahead.all - during;
        const Stmt placed = placeWithin(loop, during, unfenced);
        forEachStmt({loop}, [&](const Stmt& stmt) { noteOwnAccesses(stmt, after, unfenced); });
        return placed;
    }

    void addUsesOutsideRole(const Block& block, Uses& uses) const {
        for (const Stmt& stmt : block) {
            if (stmt->kind == StmtKind::Call) {
                uses |= m_uses.madeIn(stmt);
            } else if (stmt != m_roleStmt) {
                addUsesOutsideRole(stmt->body, uses);
            }
            addUsesOutsideRole(stmt->orElse, uses);
        }
    }

    /// Worked out only when a loop asks, since each instruction that one thread issues is a role too.
    const Uses& usedByOtherRoles() {
        const auto [known, isNew] = m_usedOutside.try_emplace(m_roleStmt, m_uses.none());
        if (isNew && m_roleStmt) {
            addUsesOutsideRole(m_kernel.body, known->second);
        }
        return known->second;
    }

    Stmt placeWithin(const Stmt& stmt, const Uses& usedLater, Unfenced& unfenced) {
        if (usedLater.none()) {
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
    ProxyUses m_uses;
    SharedAccesses::List m_asyncCopies;
    std::unordered_set<Buffer> m_signalledByCopies;
    ThreadRange m_role;
    Stmt m_roleStmt;  // null outside all roles
    std::unordered_map<Stmt, Uses> m_usedOutside;
};

}  // namespace

Block insertProxyFences(const Kernel& kernel) {
    return FencePlacer(kernel).run();
}

}  // namespace tilescope
