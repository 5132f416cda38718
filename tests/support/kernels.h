#pragma once

#include "core/ir/module.h"

namespace tilescope {

/// Parses tests/kernels/NAME.tile, with each `$KEY` in it replaced by its value.
Module loadTestKernel(const std::string& name, const std::map<std::string, std::string>& values = {});

}  // namespace tilescope
