#pragma once

#include <cstdint>

namespace tilescope {

/// The bytes that can still be taken without swapping: the machine's, or fewer within a container's limit.
std::int64_t availableMemory();

}  // namespace tilescope
