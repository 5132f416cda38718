#pragma once

// ldmatrix, stmatrix and mma.sync. All 32 lanes take part.

#include "core/ir/dtype.h"
#include "core/machine/isa/state.h"

namespace tilescope::isa {

using LaneAddresses = std::span<const std::uint32_t, laneCount>;

// `matrices` is 1, 2 or 4, with one register each. The first 8 * matrices lanes each give a 16-byte row;
// the other addresses are ignored.
void ldmatrix(SharedMemory shared, LaneAddresses rows, int matrices, bool transposed, Registers destination);
void stmatrix(SharedMemory shared, LaneAddresses rows, int matrices, bool transposed, Registers source);

/// The shape and types of a matrix instruction. float32 operands are TF32.
struct MmaForm {
    int m = 16;
    int n = 8;
    int k = 16;
    DType a = DType::Float16;
    DType b = DType::Float16;
    DType accumulator = DType::Float32;
};

/// Whether mma.sync has this form.
bool isMmaSync(const MmaForm& form);

/// mma.sync.aligned.row.col, accumulating in place.
void mmaSync(const MmaForm& form, Registers a, Registers b, Registers accumulator);

}  // namespace tilescope::isa
