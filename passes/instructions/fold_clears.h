#pragma once

#include "passes/pass.h"

namespace tilescope {

/// Where an accumulator is set to zero just before a gemm adds to it, lets the gemm clear it: that costs nothing.
Block foldClears(const Block& block, Decisions& decisions);

}  // namespace tilescope
