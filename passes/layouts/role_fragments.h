#pragma once

#include "core/ir/module.h"

namespace tilescope {

/// For front ends. In a source language a fragment is registers, so roles with no thread in common that use one name do
/// not share its elements. This gives each such role a fragment of its own. A fill outside them fills all.
Kernel separateFragmentsByRole(const Kernel& kernel);

}  // namespace tilescope
