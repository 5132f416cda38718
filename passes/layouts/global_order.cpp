#include "passes/layouts/global_order.h"

#include <algorithm>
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

/// The accesses since the last barrier.
using Unordered = std::vector<LoopAccess>;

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
    explicit BarrierFinder(Decisions& decisions) : m_decisions(decisions) {}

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
            } else {
                // A body may be skipped, and a loop's runs after itself.
                Unordered inBody = unordered;
                Unordered inElse = unordered;
                walk(stmt->body, inBody, again);
                if (stmt->kind != StmtKind::If && !again) {
                    walk(stmt->body, inBody, true);
                }
                walk(stmt->orElse, inElse, again);
                merge(inBody, unordered);
                merge(inElse, unordered);
            }
        }
    }

    bool needsBarrier(const Stmt& loop) const { return m_preceded.contains(loop); }

private:
    static void merge(const Unordered& more, Unordered& into) {
        for (const LoopAccess& added : more) {
            const auto isKnown = [&](const LoopAccess& known) {
                return known.loop == added.loop && known.access.place == added.access.place &&
                       known.access.writes == added.access.writes;
            };
            if (std::ranges::none_of(into, isKnown)) {
                into.push_back(added);
            }
        }
    }

    void visitLoop(const Stmt& loop, Unordered& unordered) {
        Unordered own;
        for (const Access& access : accessesIn(loop->body)) {
            if (access.buffer()->scope == Scope::Global) {
                own.push_back({loop, access});
            }
        }
        const auto earlier = std::ranges::find_first_of(unordered, own, conflict);
        if (earlier != unordered.end() && m_preceded.insert(loop).second) {
            m_decisions.push_back(
                {loop->origin, earlier->access.buffer()->name, "a barrier",
                 fmt::format("line {} may give the same elements to other threads", earlier->loop->origin.span.line)});
        }
        if (needsBarrier(loop)) {
            unordered.clear();
        }
        merge(own, unordered);
    }

    Decisions& m_decisions;
    std::unordered_set<Stmt> m_preceded;
};

}  // namespace

Kernel orderGlobalAccesses(const Kernel& kernel, Decisions& decisions) {
    if (!kernel.implicitOrdering) {
        return kernel;
    }
    BarrierFinder finder(decisions);
    Unordered unordered;
    finder.walk(kernel.body, unordered);
    Kernel result = kernel;
    result.body = mapStmts(kernel.body, [&](const Stmt& stmt) {
        return finder.needsBarrier(stmt) ? Block{makeCall(stmt->origin, Op::SyncThreads), stmt} : Block{stmt};
    });
    return result;
}

}  // namespace tilescope
