#pragma once

#include "app/cli/command.h"
#include "app/session/verify.h"

namespace tilescope {

/// What `tilescope verify` does. The settings of `own` are taken from `options`.
/// `editedSnapshot` is a .tile file that replaces the snapshot which it was dumped from.
int verifyFile(const CommonOptions& options, VerifyOptions own, const std::string& editedSnapshot = "");

/// Adds --at, and checks its value.
void addAtOption(CLI::App& app, std::string& at);

}  // namespace tilescope
