#pragma once

#include "core/launch/launcher.h"
#include "tests/support/simulate.h"

namespace tilescope {

/// Compiles a last snapshot and runs it on `gpu`. The arguments receive its results.
void runOnGpu(const Gpu& gpu, const Module& lowered, const HostArguments& arguments);

}  // namespace tilescope
