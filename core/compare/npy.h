#pragma once

#include <filesystem>

#include "core/compare/host_tensor.h"

namespace tilescope {

/// Reads what numpy.save wrote. Throws a std::runtime_error that names the file.
HostTensor readNpy(const std::filesystem::path& file);

}  // namespace tilescope
