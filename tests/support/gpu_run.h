#pragma once

#include "core/launch/launcher.h"
#include "tests/support/simulate.h"

namespace tilescope {

/// The chosen GPU if it runs sm_90a, and else null.
const Gpu* findHopper();

/// Compiles a last snapshot and runs it on `gpu`. The arguments receive its results.
void runOnGpu(const Gpu& gpu, const Module& lowered, const HostArguments& arguments);

}  // namespace tilescope
