// Expects per-thread code, with shared memory planned. Leaves SyncThreads wherever implicit ordering was needed, the
// proxy fences, and implicit ordering cleared.
//
// Blocks are solved from the inside out. Each barrier goes as late as it can, which for straight-line code gives
// the fewest, and a conflict between a loop and what comes before it gets its barrier outside the loop.

#include <algorithm>
#include <utility>

#include "core/ir/diagnostic.h"
#include "passes/memory/hazards.h"
#include "passes/memory/proxy_fences.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

void merge(Footprints& into, const Footprints& more) {
    into.insert(more.begin(), more.end());
}

/// One way out of a piece of code.
struct Exit {
    Footprints pending;  // accesses that no barrier has followed
    bool open = false;   // some path gets here from the start without a barrier

    void join(const Exit& other) {
        merge(pending, other.pending);
        open = open || other.open;
    }

    /// This exit, for code that starts at `before`.
    Exit after(Exit before) const {
        if (!open) {
            return *this;
        }
        merge(before.pending, pending);
        return before;
    }
};

/// What the code around a statement or a block needs to know of it.
struct Summary {
    Footprints exposed;  // accesses that can be reached from its start without a barrier
    Exit end{.open = true};
    Exit jump;  // by break or continue
};

struct Solved {
    Block code;
    Summary summary;
    Decisions decisions;
};

Decision explain(const Hazards::Conflict& conflict) {
    const auto verb = [](const SharedAccess& access) {
        if (access.isBarrier()) {
            return isCall(access.stmt, Op::MbarrierWait) ? "waits on" : "signals";
        }
        return access.writes ? "writes" : "reads";
    };
    const auto& [earlier, later] = conflict;
    return {later.stmt->origin, later.buffer()->name, "a barrier",
            fmt::format("line {} {} {} after line {} {} {}{}", later.stmt->origin.span.line, verb(later),
                        later.buffer()->name, earlier.stmt->origin.span.line, verb(earlier), earlier.buffer()->name,
                        earlier.buffer() == later.buffer() ? "" : ", which shares its space")};
}

/// A loop's body, with a barrier before each `continue` of that loop. Those of the loops inside it are left alone.
Block withBarriersBeforeContinues(const Block& body) {
    Block out;
    for (const Stmt& stmt : body) {
        if (stmt->kind == StmtKind::Continue) {
            out.push_back(makeCall(stmt->origin, Op::SyncThreads));
        }
        out.push_back(isLoop(stmt) ? stmt
                                   : withBodies(stmt, withBarriersBeforeContinues(stmt->body),
                                                withBarriersBeforeContinues(stmt->orElse)));
    }
    return out;
}

class BarrierPlacer {
public:
    BarrierPlacer(const Module& module, const Kernel& kernel)
        : m_accesses(kernel), m_hazards(module, kernel, m_accesses), m_role{0, kernel.threads} {}

    Solved solve(const Block& block) { return sequence(solveEach(block), {}); }

private:
    std::vector<Solved> solveEach(const Block& block) {
        std::vector<Solved> parts;
        for (const Stmt& stmt : block) {
            parts.push_back(solveStatement(stmt));
        }
        return parts;
    }

    /// Joins statements with the barriers that they need. `unordered` starts as what the iteration before left.
    Solved sequence(const std::vector<Solved>& parts, Footprints unordered) const {
        Solved whole;
        Exit& here = whole.summary.end;
        for (const Solved& part : parts) {
            if (const auto conflict = m_hazards.findConflict(unordered, part.summary.exposed)) {
                whole.code.push_back(makeCall(conflict->later.stmt->origin, Op::SyncThreads));
                whole.decisions.push_back(explain(*conflict));
                here = {};
                unordered.clear();
            }
            if (here.open) {
                merge(whole.summary.exposed, part.summary.exposed);
            }
            const Exit& jump = part.summary.jump;
            whole.summary.jump.join(jump.open ? jump.after(here) : jump);
            here = part.summary.end.after(std::move(here));
            if (!part.summary.end.open) {
                unordered.clear();
            }
            merge(unordered, part.summary.end.pending);
            append(whole.code, part.code);
            whole.decisions.insert(whole.decisions.end(), part.decisions.begin(), part.decisions.end());
        }
        return whole;
    }

    Solved solveStatement(const Stmt& stmt) {
        if (isBarrier(stmt)) {
            return {{stmt}, {.end = {}}};
        }
        if (isJump(stmt)) {
            return {{stmt}, {.end = {}, .jump = {.open = stmt->kind != StmtKind::Return}}};
        }
        if (roleOf(stmt)) {
            return solveRoles(stmt);
        }
        if (stmt->attrs.flag("independent") || !m_hazards.isConvergent(stmt)) {
            return {{stmt}, asOneStatement(stmt)};
        }
        if (stmt->kind == StmtKind::If) {
            return solveBranches(stmt);
        }
        if (isLoop(stmt)) {
            return solveLoop(stmt);
        }
        return {{stmt}, ownSummary(stmt)};
    }

    /// Declaring mbarriers ends in a barrier too, since all threads may then use them.
    bool isBarrier(const Stmt& stmt) const {
        return isCall(stmt, Op::SyncThreads) || isCall(stmt, Op::SyncGrid) ||
               (isCall(stmt, Op::BarrierSync) && asInt(stmt->args[0]) && isInt(stmt->args[1], m_role.size())) ||
               (stmt->kind == StmtKind::Alloc && stmt->attrs.has("arrivals"));
    }

    Summary ownSummary(const Stmt& stmt) const {
        return {m_hazards.startedBy(stmt), {m_hazards.leftBy(stmt, true), true}};
    }

    Summary asOneStatement(const Stmt& root) const {
        Summary summary;
        forEachStmt({root}, [&](const Stmt& stmt) {
            merge(summary.exposed, m_hazards.startedBy(stmt));
            merge(summary.end.pending, m_hazards.leftBy(stmt, false));
        });
        return summary;
    }

    /// A role's barriers order its own threads only, so from outside it is one statement.
    Solved solveRoles(const Stmt& stmt) {
        const ThreadRange outer = std::exchange(m_role, *roleOf(stmt));
        Solved body = m_role.size() == 1 ? Solved{stmt->body} : solve(stmt->body);
        m_role = outer;
        Solved others = solve(stmt->orElse);
        body.decisions.insert(body.decisions.end(), others.decisions.begin(), others.decisions.end());
        return {{withBodies(stmt, body.code, others.code)}, asOneStatement(stmt), std::move(body.decisions)};
    }

    /// The condition or the extent of `control`, which is read before its body runs.
    Solved header(const Stmt& control) const { return {{}, ownSummary(control)}; }

    std::vector<Solved> partsAfterHeader(const Stmt& control, const Block& block) {
        std::vector<Solved> parts = solveEach(block);
        parts.insert(parts.begin(), header(control));
        return parts;
    }

    Solved solveBranches(const Stmt& stmt) {
        Solved taken = sequence(partsAfterHeader(stmt, stmt->body), {});
        const Solved other = sequence(partsAfterHeader(stmt, stmt->orElse), {});
        merge(taken.summary.exposed, other.summary.exposed);
        taken.summary.end.join(other.summary.end);
        taken.summary.jump.join(other.summary.jump);
        taken.decisions.insert(taken.decisions.end(), other.decisions.begin(), other.decisions.end());
        taken.code = {withBodies(stmt, taken.code, other.code)};
        return taken;
    }

    Solved solveLoop(const Stmt& loop) {
        std::vector<Solved> parts = solveEach(loop->body);
        const Summary test = ownSummary(loop);
        if (loop->kind == StmtKind::While) {
            parts = beforeEachTest(loop, std::move(parts));
        }
        Footprints carried = test.end.pending;
        Solved body;
        for (std::size_t known = SIZE_MAX; known != carried.size();) {
            known = carried.size();
            body = sequence(parts, carried);
            merge(carried, body.summary.end.pending);
            merge(carried, body.summary.jump.pending);
        }
        Summary& summary = body.summary;
        merge(summary.exposed, test.exposed);
        summary.end.join(std::exchange(summary.jump, {}));
        if (summary.end.open) {
            summary.end.pending = carried;
        }
        if (!m_hazards.alwaysRuns(loop)) {
            summary.end.join(test.end);
        }
        body.code = {withBody(loop, body.code)};
        return body;
    }

    /// A while loop reads its condition again after its body, and after each `continue`.
    std::vector<Solved> beforeEachTest(const Stmt& loop, std::vector<Solved> parts) const {
        Summary test = ownSummary(loop);
        if (test.exposed.empty()) {
            return parts;
        }
        for (Solved& part : parts) {
            part.code = withBarriersBeforeContinues(part.code);
        }
        parts.push_back({{}, std::move(test)});
        return parts;
    }

    SharedAccesses m_accesses;
    Hazards m_hazards;
    ThreadRange m_role;
};

Kernel insertBarriers(const Module& module, Kernel kernel, Decisions& decisions) {
    if (kernel.implicitOrdering) {
        Solved solved = BarrierPlacer(module, kernel).solve(kernel.body);
        decisions.insert(decisions.end(), solved.decisions.begin(), solved.decisions.end());
        kernel.body = std::move(solved.code);
        kernel.implicitOrdering = false;
    }
    kernel.body = insertProxyFences(kernel);
    return kernel;
}

Module run(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](const Kernel& kernel) { return insertBarriers(module, kernel, decisions); });
}

}  // namespace

const Pass insertBarriersPass{
    "insert-barriers",
    "Puts a barrier between statements whose shared-memory accesses conflict, and adds proxy fences.", run, true};

}  // namespace tilescope
