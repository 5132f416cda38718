#pragma once

// NVRTC's outputs on disk. A cache that cannot be read or written only costs time, so nothing here throws.

#include "codegen/cuda/nvrtc_library.h"

namespace tilescope::cuda {

/// `key` is everything that the output depends on. An entry holds its whole key, so two keys never share one.
std::optional<CompilerOutput> loadCached(const std::string& key);
void storeCached(const std::string& key, const CompilerOutput& output);

}  // namespace tilescope::cuda
