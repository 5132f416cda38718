#pragma once

// Starts resources/python/_tilescope, the host of the user's scripts.

#include "app/session/process/child.h"

namespace tilescope {

/// The settings reach the script, and any Python that it starts, through this environment variable.
constexpr const char* settingsVariable = "TILESCOPE_SETTINGS";

/// The last word of a hostCommand.
std::string taskText(const Json& task);

/// `task` is for host.py: {"task": "run", "load", "serve", "compare", "reference" or "describe", ...}.
Command hostCommand(const Json& task, const Settings& settings, std::string_view at = "last");

}  // namespace tilescope
