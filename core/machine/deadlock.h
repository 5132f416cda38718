#pragma once

// Who waits for what, in words.

#include "core/machine/thread_block.h"

namespace tilescope::machine {

/// What follows "waits".
std::string describeWait(const Warp& warp);

/// Of a block where nobody can run.
Diagnostic describeDeadlock(const ThreadBlock& block);

}  // namespace tilescope::machine
