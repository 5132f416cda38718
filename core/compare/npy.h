#pragma once

#include <filesystem>

#include "core/compare/host_tensor.h"

namespace tilescope {

/// Reads what numpy.save wrote. Throws a CompileError of kind "npy" that names the file.
HostTensor readNpy(const std::filesystem::path& file);

}  // namespace tilescope
