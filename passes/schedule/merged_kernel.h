#pragma once

// Neighbouring blocks of the source, run by one block of the launch.

#include "core/ir/module.h"

namespace tilescope {

/// False if a block does something that it could not do in step with another: a jump, a role, a barrier of its own.
bool canMergeBlocks(const Kernel& kernel);

/// Each block runs `count` neighbours along `axis`, whose extent `count` divides. A statement that differs stands once
/// for each of them, with variables and buffers of its own. Any other stands once for all.
Kernel mergeAlong(const Kernel& kernel, int axis, int count);

}  // namespace tilescope
