#include "passes/memory/hazards.h"

#include <algorithm>

#include "core/arith/evaluate.h"
#include "core/ir/effects.h"
#include "core/ir/layout.h"

namespace tilescope {
namespace {

/// Beyond this many accesses, a barrier is cheaper than finding out that it is not needed.
constexpr std::int64_t mostEnumerated = 1 << 14;

/// The quick test, which most pairs fail.
bool mayMeet(const Footprint& a, const Footprint& b) {
    return (a.access.writes || b.access.writes) && a.bytes.overlaps(b.bytes);
}

bool boxesAreApart(const Footprint& a, const Footprint& b) {
    for (std::size_t dim = 0; dim < std::min(a.box.size(), b.box.size()); ++dim) {
        if (a.box[dim].max < b.box[dim].min || b.box[dim].max < a.box[dim].min) {
            return true;
        }
    }
    return false;
}

/// Atomics of one kind whose old value nobody reads give the same result in any order.
bool commute(const Stmt& a, const Stmt& b) {
    const auto accumulates = [](const Stmt& stmt) {
        return isCall(stmt, Op::Atomic) && stmt->args.size() == 2 && stmt->attrs.text("kind") != "exchange" &&
               stmt->attrs.text("kind") != "store";
    };
    return accumulates(a) && accumulates(b) && a->attrs.text("kind") == b->attrs.text("kind");
}

bool arrives(const Stmt& stmt) {
    return isCall(stmt, Op::MbarrierArrive) || isCall(stmt, Op::MbarrierArriveExpectTx) || isCall(stmt, Op::TcCommit);
}

bool isCollectiveWork(const Stmt& stmt) {
    return roleOf(stmt) || isCall(stmt, Op::SyncThreads) || stmt->attrs.flag("independent");
}

bool isAlikeInAllThreads(const Stmt& alloc) {
    const Buffer& fragment = alloc->buffer;
    const auto picksThread = [](const Digit& digit) { return digit.axis == Axis::Thread && digit.dim != replicaDim; };
    return fragment->scope == Scope::Fragment && fragment->layout && !alloc->attrs.flag("own_copies") &&
           std::ranges::none_of(fragment->layout->digits(), picksThread);
}

/// `kernel` with shared stand-ins for its views of fragments that every thread holds whole. Those are registers, and
/// would count as differing among threads.
Kernel withUniformFragments(Kernel kernel) {
    std::unordered_set<Buffer> alike;
    BufferMap standIns;
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        const Buffer& buffer = stmt->buffer;
        if (buffer && alike.contains(buffer->base)) {
            standIns[buffer] = makeBuffer(buffer->name, buffer->type, Scope::Shared, shapeOf(buffer));
        } else if (buffer && isAlikeInAllThreads(stmt)) {
            alike.insert(buffer);
        }
    });
    kernel.body = replaceBuffers(kernel.body, standIns);
    return kernel;
}

}  // namespace

class Hazards::Collector : public AnalyzingRewriter {
public:
    Collector(const Module& module, const Kernel& kernel, Hazards& hazards)
        : AnalyzingRewriter(module, kernel), m_hazards(hazards), m_uniformity(withUniformFragments(kernel)) {}

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        for (const SharedAccess& access : m_hazards.m_accesses.startedBy(stmt)) {
            add(m_hazards.m_started[stmt], footprintOf(access));
        }
        for (const SharedAccess& access : m_hazards.m_accesses.endedBy(stmt)) {
            add(m_hazards.m_ended[stmt], {.access = access, .threads = m_analyzer.boundsOf(m_kernel.threadIndex)});
        }
        if ((isLoop(stmt) || stmt->kind == StmtKind::If) && !roleOf(stmt) && diverges(stmt)) {
            m_hazards.m_divergent.insert(stmt);
        }
        if (stmt->kind == StmtKind::While || (isLoop(stmt) && !m_analyzer.canProve(gt(stmt->args[0], 0)))) {
            m_hazards.m_maybeEmpty.insert(stmt);
        }
        m_enclosing.push_back(stmt);
        AnalyzingRewriter::rewriteStmt(stmt, out);
        m_enclosing.pop_back();
        if (isJump(stmt)) {
            noteJump(stmt);
        }
    }

private:
    void add(Footprints& set, Footprint footprint) {
        footprint.bytes = m_hazards.m_accesses.bytesOf(footprint.access.buffer());
        set.insert(m_hazards.m_footprints.size());
        m_hazards.m_footprints.push_back(std::move(footprint));
    }

    bool diverges(const Stmt& control) const {
        const Expr& condition = control->args[0];
        if (m_uniformity.isUniform(condition) || m_analyzer.constantValue(condition)) {
            return false;
        }
        // Collective work never depends on a condition that differs among threads, so it vouches for one that only
        // seems to, such as the result of a shuffle.
        const auto loop =
            std::find_if(m_enclosing.rbegin(), m_enclosing.rend(), [](const Stmt& s) { return isLoop(s); });
        const bool leavesLoop =
            control->kind == StmtKind::If && loop != m_enclosing.rend() && anyStmt({control}, isJump);
        const Expr expanded = m_analyzer.simplify(m_analyzer.expandLets(condition));
        return usesVar(expanded, m_kernel.threadIndex) ||
               !anyStmt(leavesLoop ? (*loop)->body : Block{control}, isCollectiveWork);
    }

    /// A loop that only some threads break out of, or continue, has diverged.
    void noteJump(const Stmt& jump) {
        bool divergent = false;
        for (std::size_t depth = m_enclosing.size(); depth-- > 0;) {
            const Stmt& outer = m_enclosing[depth];
            if (isLoop(outer)) {
                if (divergent && jump->kind != StmtKind::Return) {
                    m_hazards.m_divergent.insert(outer);
                }
                return;
            }
            divergent = divergent || roleOf(outer) || m_hazards.m_divergent.contains(outer);
        }
    }

    Footprint footprintOf(const SharedAccess& access) {
        Footprint footprint{.access = access, .threads = m_analyzer.boundsOf(m_kernel.threadIndex)};
        const Exprs corner = cornerOf(access.place);
        const Exprs extents = extentsOf(access.place);
        for (std::size_t dim = 0; dim < corner.size(); ++dim) {
            footprint.box.push_back(
                {m_analyzer.boundsOf(corner[dim]).min, m_analyzer.boundsOf(corner[dim] + (extents[dim] - 1)).max});
        }
        // Other operations touch memory on behalf of other lanes, or after they have returned.
        if (access.stmt->kind != StmtKind::Call || isCall(access.stmt, Op::Move) || isCall(access.stmt, Op::Atomic)) {
            findPattern(footprint, corner);
        }
        return footprint;
    }

    void findPattern(Footprint& footprint, const Exprs& corner) {
        for (const Expr& index : corner) {
            footprint.pattern.push_back(m_analyzer.expandLets(index));
        }
        VarMap renamed;
        for (const Stmt& loop : m_enclosing) {
            const auto usesLoop = [&](const Expr& index) { return usesVar(index, loop->vars[0]); };
            if (loop->kind != StmtKind::For || !asInt(loop->args[0]) || loop->vars[0]->type != DType::Int32 ||
                std::ranges::none_of(footprint.pattern, usesLoop)) {
                continue;
            }
            if (m_hazards.m_loopVars.size() == footprint.loopExtents.size()) {
                m_hazards.m_loopVars.push_back(makeVar("i"));
            }
            renamed[loop->vars[0]] = m_hazards.m_loopVars[footprint.loopExtents.size()];
            footprint.loopExtents.push_back(*asInt(loop->args[0]));
        }
        for (Expr& index : footprint.pattern) {
            index = substitute(index, renamed);
        }
    }

    Hazards& m_hazards;
    Uniformity m_uniformity;
    std::vector<Stmt> m_enclosing;
};

Hazards::Hazards(const Module& module, const Kernel& kernel, const SharedAccesses& accesses)
    : m_accesses(accesses), m_thread(kernel.threadIndex) {
    Collector(module, kernel, *this).rewriteKernel();
}

Footprints Hazards::startedBy(const Stmt& stmt) const {
    const auto found = m_started.find(stmt);
    return found == m_started.end() ? Footprints{} : found->second;
}

Footprints Hazards::leftBy(const Stmt& stmt, bool wholeRole) const {
    Footprints left = startedBy(stmt);
    std::erase_if(left, [&](std::size_t index) { return m_footprints[index].access.unit != AccessUnit::Thread; });
    // An mbarrier tells every thread that waits on it. The other waits tell only of the thread's own work.
    const auto ended = m_ended.find(stmt);
    if (ended != m_ended.end() && !(wholeRole && isCall(stmt, Op::MbarrierWait))) {
        left.insert(ended->second.begin(), ended->second.end());
    }
    return left;
}

std::optional<Hazards::Conflict> Hazards::findConflict(const Footprints& earlier, const Footprints& later) const {
    for (const std::size_t second : later) {
        for (const std::size_t first : earlier) {
            if (!mayMeet(m_footprints[first], m_footprints[second])) {
                continue;
            }
            const auto [known, isNew] = m_conflicts.try_emplace({first, second});
            if (isNew) {
                known->second = conflict(m_footprints[first], m_footprints[second]);
            }
            if (known->second) {
                return Conflict{m_footprints[first].access, m_footprints[second].access};
            }
        }
    }
    return std::nullopt;
}

bool Hazards::conflict(const Footprint& earlier, const Footprint& later) const {
    const SharedAccess& first = earlier.access;
    const SharedAccess& second = later.access;
    const bool oneThread = earlier.threads == later.threads && later.threads.min == later.threads.max;
    if (oneThread) {
        return false;
    }
    if (first.buffer() != second.buffer()) {
        return true;
    }
    // A pipeline's own mbarriers order its fills against everything else on the ring.
    const bool ring = m_accesses.attrsOf(first.buffer()).flag("ring");
    if (boxesAreApart(earlier, later) ||
        (ring && (first.isBarrier() || first.unit == AccessUnit::TmaLoad || second.unit == AccessUnit::TmaLoad))) {
        return false;
    }
    if (first.isBarrier()) {
        return mayOvertake(earlier, later);
    }
    return !commute(first.stmt, second.stmt) && !sameOwners(earlier, later);
}

/// A wait names a parity. If a few threads can complete the next phase by themselves, a slow waiter sees that
/// parity come round again, and hangs.
bool Hazards::mayOvertake(const Footprint& wait, const Footprint& signal) const {
    if (!isCall(wait.access.stmt, Op::MbarrierWait) || !arrives(signal.access.stmt)) {
        return false;
    }
    return signal.threads.min > wait.threads.min || signal.threads.max < wait.threads.max;
}

/// True if each element that both touch is touched by one and the same thread.
bool Hazards::sameOwners(const Footprint& a, const Footprint& b) const {
    if (a.pattern.empty() || b.pattern.empty() || !same(extentsOf(a.access.place), extentsOf(b.access.place))) {
        return false;
    }
    const std::int64_t firstThread = std::min(a.threads.min, b.threads.min);
    Shape points{std::max(a.threads.max, b.threads.max) - firstThread + 1};
    std::vector<Var> inputs{m_thread};
    for (std::size_t i = 0; i < std::min(a.loopExtents.size(), b.loopExtents.size()); ++i) {
        points.push_back(std::max(a.loopExtents[i], b.loopExtents[i]));
        inputs.push_back(m_loopVars[i]);
    }
    // The dimensions that both index alike must tell the thread by themselves. A vector access is aligned, so its
    // corner stands for all of it.
    std::vector<IndexFunction> dims;
    for (std::size_t dim = 0; dim < a.pattern.size(); ++dim) {
        if (same(a.pattern[dim], b.pattern[dim])) {
            if (std::optional<IndexFunction> function = IndexFunction::compile(a.pattern[dim], inputs)) {
                dims.push_back(std::move(*function));
            }
        }
    }
    if (dims.empty() || product(points) > mostEnumerated || product(points) <= 0) {
        return false;
    }
    // Two elements with one key would only cost a barrier.
    constexpr std::uint64_t keyRadix = 1'000'003;
    std::unordered_map<std::uint64_t, std::int64_t> owners;
    owners.reserve(product(points));
    Shape point(points.size(), 0);
    Shape values;
    do {
        values = point;
        values[0] += firstThread;
        std::uint64_t key = 0;
        for (const IndexFunction& dim : dims) {
            key = key * keyRadix + dim(values);
        }
        if (owners.emplace(key, point[0]).first->second != point[0]) {
            return false;
        }
    } while (nextIndex(point, points));
    return true;
}

}  // namespace tilescope
