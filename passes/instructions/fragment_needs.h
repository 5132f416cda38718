#pragma once

// The register layouts that the chosen instructions dictate. Layout inference starts from these.

#include "core/ir/layout.h"
#include "core/ir/module.h"

namespace tilescope {

struct FragmentNeed {
    std::size_t operand;  // of the call
    Layout layout;        // its shape is the extents of that operand's region, those of 1 included
    std::string reason;   // "accumulator of wgmma m64n128k16, 1 by 1 warpgroups"
};

/// What `call`, a tile operation with its instruction chosen and run by `role`, needs of its fragment operands.
std::vector<FragmentNeed> fragmentNeeds(const Stmt& call, ThreadRange role);

}  // namespace tilescope
