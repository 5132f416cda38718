#pragma once

// wgmma.mma_async, one warp at a time: warp w of the warpgroup computes rows 16 w to 16 w + 15.

#include <variant>
#include <vector>

#include "core/ir/dtype.h"
#include "core/machine/isa/state.h"

namespace tilescope::isa {

struct Wgmma {
    int n = 8;  // m is 64, and k is 32 bytes of the operands' type
    DType aType = DType::Float16;
    DType bType = DType::Float16;
    DType accumulatorType = DType::Float32;
    bool transposeA = false;  // the operand is MN-major
    bool transposeB = false;
    bool accumulate = true;
    std::variant<std::uint64_t, Registers> a;  // a descriptor, or four registers
    std::uint64_t b = 0;                       // a descriptor
};

/// `warp` is the warp's rank in its warpgroup, from 0 to 3.
void wgmma(const Wgmma& instruction, int warp, SharedMemory shared, Registers accumulator);

/// The shared memory that this warp reads, in address order, with adjacent ranges joined.
std::vector<SharedRange> sharedFootprint(const Wgmma& instruction, int warp, SharedMemory shared);

}  // namespace tilescope::isa
