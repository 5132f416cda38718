#pragma once

#include "app/cli/command.h"
#include "app/session/verify/verify.h"

namespace tilescope {

/// What `verify` does, and `run` with a file that has no script. The settings of `own` are taken from `options`.
/// `editedSnapshot` is a .tile file that replaces the snapshot which it was dumped from.
int verifyFile(const CommonOptions& options, VerifyOptions own, const std::string& editedSnapshot = "");

}  // namespace tilescope
