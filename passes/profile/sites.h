#pragma once

// A timeline divides a kernel into sites: a wait, or a run of statements that is treated as one piece of work.
// A probe before each site records that it starts, and so that the one before it has ended.

#include <functional>

#include "passes/profile/work.h"

namespace tilescope::profile {

enum class Activity : std::uint8_t {
    Computes,
    Issues,  // asynchronous copies or tensor-core work
    AwaitsData,
    AwaitsSlot,  // until the readers of a stage have given it back
    AwaitsTensorCores,
    AwaitsStore,
    AwaitsThreads,  // at a barrier, or an mbarrier that only threads arrive at
};

inline bool isWait(Activity activity) {
    return activity >= Activity::AwaitsData;
}

struct Site {
    Activity activity = Activity::Computes;
    std::string object;               // what it waits for, issues or computes: "A_shared and B_shared"
    std::vector<std::string> filled;  // by its call, and by the loads that this one stands for
    Origin origin;
    Stmt call;  // if it is a single operation
    Work work;
    int loop = -1;                 // the innermost of SiteTable::loops around it
    bool startsIteration = false;  // true in one site of each loop
};

struct SiteTable {
    std::vector<Site> sites;
    std::vector<Stmt> loops;  // those that are divided into sites and not unrolled
};

enum class Grain : std::uint8_t {
    Coarse,  // waits and what lies between them, so few probes that they hardly slow a GPU
    Fine,    // every operation that synchronises or works asynchronously is a site of its own
};

/// Appends to `out` the probe for the site of that index.
using Probe = std::function<void(int index, const Site& site, Block& out)>;

/// The body of `kernel`, a last snapshot, with a probe before each site. Fills `table`.
Block insertProbes(const Module& module, const Kernel& kernel, Grain grain, const Probe& probe, SiteTable& table);

/// The shared address of a call's mbarrier, or the id of its named barrier. For cp.async, the address that it fills.
/// Null for other calls.
Expr barrierOperand(const Stmt& call);

bool isPersistent(const Kernel& kernel);

/// The linear index of the block that timelines show, among `blocks`.
Expr shownBlock(const Kernel& kernel, const Expr& blocks);

/// The threads that a timeline shows: the first of each role that waits, and of each warpgroup.
struct Watched {
    int thread = 0;
    std::string name;  // "producer", "consumer 1", "threads 0-127"
    bool isProducer = false;
    int warps = 1;  // that it stands for
};

std::vector<Watched> watchedThreads(const Kernel& kernel);

/// "loop k", or "the while loop".
std::string nameOfLoop(const Stmt& loop);

/// "A", "A and B", "A, B and C".
std::string listNames(const std::vector<std::string>& names);

}  // namespace tilescope::profile
