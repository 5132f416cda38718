#pragma once

#include "core/ir/module.h"

namespace tilescope {

/// No barrier can stand in a branch that only some threads take, so implicit ordering treats it as one statement.
/// Where such a branch hands shared memory from one of its statements to another, this gives each of them a branch of
/// its own on the same condition, and barriers can go between. Front ends call it once roles are found.
Kernel splitDivergentBranches(const Kernel& kernel);

}  // namespace tilescope
