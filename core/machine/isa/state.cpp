#include "core/machine/isa/state.h"

#include "core/machine/isa/support.h"

namespace tilescope::isa {

void checkShared(SharedMemory shared, SharedRange range, std::uint32_t alignment, const char* instruction) {
    if (range.address % alignment != 0) {
        fault("misaligned", "{} needs a shared address that is a multiple of {}, and got {}", instruction, alignment,
              range.address);
    }
    if (std::size_t{range.address} + range.bytes > shared.size()) {
        fault("out-of-bounds", "{} touches {} bytes at shared address {}, and the block has {} bytes", instruction,
              range.bytes, range.address, shared.size());
    }
}

}  // namespace tilescope::isa
