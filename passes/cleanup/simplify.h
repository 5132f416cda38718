#pragma once

#include "core/ir/module.h"

namespace tilescope {

/// Simplifies every expression, resolves the branches and loops that this decides, and drops unused Lets.
Kernel simplifyKernel(const Module& module, const Kernel& kernel);

}  // namespace tilescope
