#pragma once

// Which statements may change places, and how code is left for a later iteration to run.

#include "core/ir/visit.h"
#include "passes/schedule/steps.h"

namespace tilescope {

/// A gemm by wgmma that is still waited for at once.
bool isWgmma(const Stmt& stmt);
bool holdsWgmma(const Stmt& stmt);
Stmt asynchronous(const Stmt& gemm);

/// True if `stmt` takes any step of a pipeline.
bool isStep(const Stmt& stmt);

/// True if it does nothing else, unlike a branch that also works on the tile that it loads.
bool isOnlyStep(const Stmt& stmt);

/// True if all that `stmt` does is to give a slot back.
inline bool onlyFrees(const Stmt& stmt) {
    return takes(stmt, Step::Frees) && isOnlyStep(stmt) && !takes(stmt, Step::Awaits);
}

/// A statement whose effects go beyond the memory that it names, such as a barrier of the user's.
bool ordersOthers(const Stmt& stmt);

/// True if `a` and `b` must keep their order because of what they read, write or declare.
bool dependent(const Stmt& a, const Stmt& b);

/// The first statement of `block` that cannot run while `gemm` is in flight.
Stmt firstClash(const Block& block, const Stmt& gemm);

/// Code that one iteration leaves for the next to run. The variables that it uses are carried over in locals.
class Postponed {
public:
    Postponed(const Stmt& loop, const Block& code);

    /// Runs `part` of the code if an iteration has left it.
    Stmt ifPending(const Block& part, Block otherwise = {}) const;

    Block declarations;  // for before the loop
    Block saves;         // for where the code stood

private:
    Origin m_origin;
    Buffer m_pending;
    VarMap m_values;
};

}  // namespace tilescope
