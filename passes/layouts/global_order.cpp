#include "passes/layouts/global_order.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/layout.h"
#include "core/ir/visit.h"

namespace tilescope {
namespace {

struct LoopAccess {
    Stmt loop;
    Access access;
};

/// The accesses since the last barrier, as positions in the list that BarrierFinder keeps.
using Unordered = std::set<std::size_t>;

/// True if each element is accessed by one and the same thread in both.
bool onSameThreads(const LoopAccess& a, const LoopAccess& b) {
    if (!a.loop->layout || !b.loop->layout || *a.loop->layout != *b.loop->layout) {
        return false;
    }
    VarMap renamed;
    for (std::size_t dim = 0; dim < a.loop->vars.size(); ++dim) {
        renamed[a.loop->vars[dim]] = b.loop->vars[dim];
    }
    return a.loop->layout->replicas() == 1 && same(substitute(a.access.place, renamed), b.access.place);
}

bool conflict(const LoopAccess& a, const LoopAccess& b) {
    const bool bothAtomic = isCall(a.access.stmt, Op::Atomic) && isCall(b.access.stmt, Op::Atomic);
    return a.loop != b.loop && storageOf(a.access.buffer()) == storageOf(b.access.buffer()) &&
           (a.access.writes || b.access.writes) && !bothAtomic && !onSameThreads(a, b);
}

class BarrierFinder {
public:
    BarrierFinder(const Kernel& kernel, Decisions& decisions) : m_decisions(decisions) {
        std::vector<LoopAccess> accesses;
        std::unordered_set<Buffer> written;
        forEachStmt(kernel.body, [&](const Stmt& loop) {
            for (const Access& access : accessesIn(isLoop(loop, LoopKind::Parallel) ? loop->body : Block{})) {
                if (access.buffer()->scope == Scope::Global) {
                    accesses.push_back({loop, access});
                    written.insert(access.writes ? storageOf(access.buffer()) : nullptr);
                }
            }
        });
        for (const LoopAccess& made : accesses) {
            if (written.contains(storageOf(made.access.buffer()))) {
                m_madeBy[made.loop].insert(m_accesses.size());
                m_accesses.push_back(made);
            }
        }
    }

    /// `again` in a loop's second round, where the loops inside it have already been held against themselves.
    void walk(const Block& block, Unordered& unordered, bool again = false) {
        for (const Stmt& stmt : block) {
            if (isCall(stmt, Op::SyncThreads)) {
                unordered.clear();
            } else if (isLoop(stmt, LoopKind::Parallel)) {
                visitLoop(stmt, unordered);
            } else if (roleOf(stmt)) {
                Unordered own;
                walk(stmt->body, own, again);
                walk(stmt->orElse, own = {}, again);
            } else if (isLoop(stmt) || stmt->kind == StmtKind::If) {
                // A body may be skipped, and a loop's runs after itself.
                Unordered inBody = unordered;
                Unordered inElse = unordered;
                walk(stmt->body, inBody, again);
                if (stmt->kind != StmtKind::If && !again) {
                    walk(stmt->body, inBody, true);
                }
                walk(stmt->orElse, inElse, again);
                unordered.merge(inBody);
                unordered.merge(inElse);
            }
        }
    }

    bool needsBarrier(const Stmt& loop) const { return m_preceded.contains(loop); }

private:
    void visitLoop(const Stmt& loop, Unordered& unordered) {
        const Unordered& own = m_madeBy[loop];
        const auto first = std::ranges::find_first_of(
            unordered, own, [&](std::size_t a, std::size_t b) { return conflict(m_accesses[a], m_accesses[b]); });
        if (first != unordered.end() && m_preceded.insert(loop).second) {
            const LoopAccess& earlier = m_accesses[*first];
            m_decisions.push_back(
                {loop->origin, earlier.access.buffer()->name, "a barrier",
                 fmt::format("line {} may give the same elements to other threads", earlier.loop->origin.span.line)});
        }
        if (needsBarrier(loop)) {
            unordered.clear();
        }
        unordered.insert(own.begin(), own.end());
    }

    Decisions& m_decisions;
    std::vector<LoopAccess> m_accesses;  // to the tensors that some loop writes
    std::unordered_map<Stmt, Unordered> m_madeBy;
    std::unordered_set<Stmt> m_preceded;
};

}  // namespace

Kernel orderGlobalAccesses(const Kernel& kernel, Decisions& decisions) {
    if (!kernel.implicitOrdering) {
        return kernel;
    }
    BarrierFinder finder(kernel, decisions);
    Unordered unordered;
    finder.walk(kernel.body, unordered);
    Kernel result = kernel;
    result.body = mapStmts(kernel.body, [&](const Stmt& stmt) {
        return finder.needsBarrier(stmt) ? Block{makeCall(stmt->origin, Op::SyncThreads), stmt} : Block{stmt};
    });
    return result;
}

}  // namespace tilescope
