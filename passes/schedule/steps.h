#pragma once

// The marks by which the scheduling passes recognise what the pipeline pass made.
//
// A staged loop has [stages]. Its loads form groups, numbered from 1, and each statement that serves a group names
// its step and that number, as in `mbarrier_wait(full[slot], phase, awaits=1)`. The buffers, mbarriers and counter of a
// group that TMA fills are declared with [ring].

#include "core/ir/jumps.h"
#include "core/ir/module.h"

namespace tilescope {

enum class Step : std::uint8_t {
    Fills,       // claims a slot, loads it, or says that its loads have all been issued
    Prefetches,  // the same, once it runs ahead of its iteration
    Awaits,      // waits for the loads
    Frees,       // gives the slot back
};

Stmt marked(const Stmt& stmt, Step step, int group);
Stmt unmarked(const Stmt& stmt, Step step);

/// The group that `stmt` itself serves with `step`; 0 for none.
int groupOf(const Stmt& stmt, Step step);

/// True if `stmt` or a statement within it takes `step`.
bool takes(const Stmt& stmt, Step step);

inline bool isStagedLoop(const Stmt& stmt) {
    return stmt->kind == StmtKind::For && stmt->attrs.has("stages");
}

/// True for the statements by which cp.async fills a slot, as opposed to TMA.
bool isCpAsyncStep(const Stmt& stmt);

}  // namespace tilescope
