#pragma once

#include "app/cli/command.h"
#include "app/session/verify.h"

namespace tilescope {

/// What `tilescope verify` does. The settings of `own` are taken from `options`.
int verifyFile(const CommonOptions& options, VerifyOptions own);

/// Adds --at, and checks its value.
void addAtOption(CLI::App& app, std::string& at);

}  // namespace tilescope
