#pragma once

// Neighbouring blocks of the source, run by one block of the launch.

#include <unordered_set>

#include "core/ir/module.h"

namespace tilescope {

/// What differs between blocks that are neighbours along one axis of the grid.
class BlockDependence {
public:
    BlockDependence(const Kernel& kernel, int axis);

    bool differs(const Buffer& buffer) const;

    /// True if each block must run `stmt` for itself. Of a loop or a branch that they all take alike, false.
    bool differs(const Stmt& stmt) const;

private:
    bool differs(const Expr& expr) const;
    bool isTakenAlike(const Stmt& stmt) const;
    void mark(const Block& block);

    std::unordered_set<Var> m_vars;
    std::unordered_set<Buffer> m_buffers;
};

/// False if a block does something that it could not do in step with another: a jump, a role, a barrier of its own.
bool canMergeBlocks(const Kernel& kernel);

/// Each block runs `count` neighbours along `axis`, whose extent `count` divides. A statement that differs stands once
/// for each of them, with variables and buffers of its own. Any other stands once for all.
Kernel mergeAlong(const Kernel& kernel, int axis, int count);

}  // namespace tilescope
