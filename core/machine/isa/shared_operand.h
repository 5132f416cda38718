#pragma once

// A matrix in shared memory, as the descriptors of wgmma and tcgen05.mma address it. Private to this folder.

#include <vector>

#include "core/ir/dtype.h"
#include "core/machine/isa/state.h"

namespace tilescope::isa {

/// Some rows of an operand, where a row is one index of m or n and has 32 bytes of k.
struct SharedOperand {
    const char* instruction = "";
    std::uint64_t descriptor = 0;
    int swizzleBytes = 0;  // the two instructions encode this differently
    DType type = DType::Float16;
    bool mnMajor = false;
    int firstRow = 0;
    int rows = 0;
};

/// Copies it to a dense matrix with the same major dimension.
void gatherShared(const SharedOperand& operand, SharedMemory shared, std::byte* matrix);

/// In address order, with adjacent ranges joined.
std::vector<SharedRange> footprintOf(std::span<const SharedOperand> operands, SharedMemory shared);

}  // namespace tilescope::isa
