#pragma once

// Work on whole tensors that goes through their descriptors, so that their pages do not become this process's.
// The window fills and copies hundreds of megabytes that only the worker looks at.

#include "core/compare/host_tensor.h"

namespace tilescope {

void writeUnmapped(const SharedMemory& memory, std::int64_t offset, std::span<const std::byte> bytes);
void poisonUnmapped(const HostTensor& tensor);
void copyUnmapped(const SharedMemory& from, const SharedMemory& to);
std::size_t hashUnmapped(const SharedMemory& memory);

}  // namespace tilescope
