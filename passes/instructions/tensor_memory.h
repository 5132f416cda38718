#pragma once

#include "passes/pass.h"

namespace tilescope {

constexpr int tensorMemoryColumns = 512;

/// The part of lower-gemms for Blackwell. One allocation replaces the kernel's buffers in tensor memory, and tcgen05
/// instructions replace the gemms and copies that use them.
Kernel lowerTensorMemory(const Module& module, const Kernel& kernel, Decisions& decisions);

}  // namespace tilescope
