#pragma once

#include "passes/instructions/shared_tiles.h"

namespace tilescope {

/// The gemm half of choose-instructions. Sets [instruction] and [warps], stages the operands that must be in shared
/// memory, and tells `swizzles` what the instructions need. A gemm that no tensor core runs becomes a Parallel loop.
Kernel chooseGemms(const Module& module, const Kernel& kernel, SwizzleChooser& swizzles, Decisions& decisions);

}  // namespace tilescope
