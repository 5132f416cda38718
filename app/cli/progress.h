#pragma once

// The progress of a long command, on one line of standard error. Nothing is shown unless that is a terminal.

#include "app/session/settings.h"

namespace tilescope {

/// A job that shows its stage and the seconds so far, once the command has taken a moment, and until the job is gone.
Job terminalJob();

/// Takes the line away, so that something else can be printed. The next report brings it back.
void clearProgress();

/// For a child's output, which must not run into the line. Empty where no line is shown.
std::function<void(std::string_view)> outputAboveProgress();

}  // namespace tilescope
