#pragma once

#include "passes/pass.h"

namespace tilescope {

/// Swizzles each shared buffer that has no layout, and that only loops and copies by threads touch, if that lowers
/// the bank conflicts of its accesses. Fragments and Parallel loops must have their layouts.
Kernel avoidBankConflicts(const Module& module, const Kernel& kernel, Decisions& decisions);

}  // namespace tilescope
