#pragma once

// Which pairs of shared-memory accesses need a barrier between them, in a kernel lowered to per-thread code.

#include <map>
#include <set>
#include <unordered_set>

#include "core/arith/analyzer.h"
#include "passes/memory/shared_accesses.h"

namespace tilescope {

/// An access, with what is known about the elements it touches and the threads that make it.
struct Footprint {
    SharedAccess access;
    SharedAccesses::Bytes bytes;  // of the access's buffer
    std::vector<Interval> box;    // empty for the whole buffer
    Interval threads;
    Exprs pattern;      // its corner, in terms of the thread index and of loop variables shared by all footprints
    Shape loopExtents;  // of those variables
};

using Footprints = std::set<std::size_t>;  // positions in the list that Hazards keeps

class Hazards {
public:
    Hazards(const Module& module, const Kernel& kernel, const SharedAccesses& accesses);

    /// What `stmt` itself does, which earlier accesses must not still be racing with.
    Footprints startedBy(const Stmt& stmt) const;

    /// What has happened once `stmt` itself is done, but is known only to the threads that ran it.
    /// `wholeRole` says that those are all the threads concerned.
    Footprints leftBy(const Stmt& stmt, bool wholeRole) const;

    /// The first pair of an earlier and a later access that a barrier must separate.
    struct Conflict {
        const SharedAccess& earlier;
        const SharedAccess& later;
    };
    std::optional<Conflict> findConflict(const Footprints& earlier, const Footprints& later) const;

    /// False for a branch or a loop that the threads of its role may leave apart, so that it can hold no barrier.
    bool isConvergent(const Stmt& stmt) const { return !m_divergent.contains(stmt); }
    bool alwaysRuns(const Stmt& loop) const { return !m_maybeEmpty.contains(loop); }

private:
    class Collector;

    /// For two whose buffers overlap, and of which one writes.
    bool conflict(const Footprint& earlier, const Footprint& later) const;
    bool mayOvertake(const Footprint& wait, const Footprint& signal) const;
    bool sameOwners(const Footprint& a, const Footprint& b) const;

    const SharedAccesses& m_accesses;
    Var m_thread;
    std::vector<Var> m_loopVars;
    std::vector<Footprint> m_footprints;
    std::unordered_map<Stmt, Footprints> m_started;
    std::unordered_map<Stmt, Footprints> m_ended;
    std::unordered_set<Stmt> m_divergent;
    std::unordered_set<Stmt> m_maybeEmpty;
    mutable std::map<std::pair<std::size_t, std::size_t>, bool> m_conflicts;  // loops ask about a pair many times
};

}  // namespace tilescope
