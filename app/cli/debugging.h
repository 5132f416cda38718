#pragma once

// What `debug` and `history` share.

#include "app/cli/command.h"
#include "app/session/verify/debug.h"

namespace tilescope {

/// The integers of "1,2,3" or "[1, 2]".
Shape integersIn(std::string_view text);

ChosenKernel loadKernelToDebug(const CommonOptions& options);

/// The one snapshot that `at` names.
DebugTarget debugTargetOf(const ChosenKernel& kernel, const std::string& at, const CommonOptions& options);

}  // namespace tilescope
