#pragma once

#include "app/cli/command.h"

namespace tilescope {

/// What `tilescope bench --sweep` does. Each range is NAME=64,128 or NAME=1..4.
int sweepFile(const CommonOptions& options, const std::vector<std::string>& ranges);

}  // namespace tilescope
