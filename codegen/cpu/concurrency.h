#pragma once

// What the simulator must know about how a kernel's threads depend on each other.

#include "core/ir/effects.h"

namespace tilescope::cpu {

class Concurrency {
public:
    Concurrency(const Module& module, const Kernel& kernel, const std::vector<ParamUse>& uses);

    bool isUniform(const Expr& expr) const { return m_uniformity.isUniform(expr); }

    /// Whether the threads that reach `stmt` together go through its bodies together, statement by statement.
    bool keepsThreadsTogether(const Stmt& stmt) const;

    /// Whether implicit ordering reaches into a branch or loop that only some threads take, as it does where
    /// insert-barriers can split a branch into several on the same condition.
    bool isOrderedInside(const Stmt& stmt, bool inBranch) const;

    /// Whether implicit ordering has anything to order in the statement's own operands, or anywhere in it.
    bool needsOrderItself(const Stmt& stmt) const;
    bool needsOrder(const Stmt& stmt) const;

    /// Whether a loop may be waiting for another thread to change memory.
    bool polls(const Stmt& loop) const;

    /// Whether the statement stands between two barriers of `block`, or the last and the kernel's end, with no write to
    /// shared memory between them. If all threads of the kernel go through `block` together, its reads of shared memory
    /// cannot race.
    bool isBetweenBarriers(const Block& block, std::size_t position) const;

    bool blocksCommunicate() const;
    bool lanesCommunicate() const;

private:
    bool isChangeable(const Access& access) const;

    const Kernel& m_kernel;
    Uniformity m_uniformity;
    std::unordered_set<Buffer> m_writtenTensors;
    bool m_barriersOrderAll;  // no work is asynchronous, and no thread leaves early
    bool m_hasTiles;          // tile operations or Parallel loops, whose work is not yet given to threads
};

}  // namespace tilescope::cpu
