#pragma once

// Spreads layouts from what instructions and annotations dictate, then picks those that are still free.

#include "passes/layouts/loop_layout.h"
#include "passes/layouts/uses.h"

namespace tilescope {

struct FragmentPlan {
    Buffer fragment;
    FragmentPlacement placement;
    Origin origin;  // of the statement that settled it
    std::string reason;
    Buffer because;  // the fragment whose layout this one follows from, if any
};

/// Choices made before propagation, to steer it around a conflict.
struct Steering {
    using Reasons = std::unordered_map<Buffer, std::string>;

    std::vector<std::size_t> seeds;  // uses that choose their layout first
    Reasons replicated;              // fragments that every thread holds whole
    Reasons inShared;
};

struct Propagation {
    std::vector<FragmentPlan> fragments;                // each after those that it follows from
    std::unordered_map<Buffer, std::size_t> positions;  // in `fragments`
    std::vector<LayoutRef> proposals;                   // for each use; may be null

    /// Empty for one that is not placed yet.
    FragmentPlacement placementOf(const Buffer& fragment) const;
};

/// Places every fragment. Whether each use then fits is for the caller to assess.
Propagation propagate(const KernelUses& uses, const Steering& steering);

/// True if `layout`, a whole fragment's, gives the operand what its instruction needs.
bool meets(const Layout& layout, const OperandNeed& need);

/// "the copy on line 12".
std::string describe(const Stmt& stmt);

}  // namespace tilescope
