#pragma once

#include "app/session/verify/trial.h"

namespace tilescope {

constexpr std::string_view simulatedSource = "the simulated source";

/// Moves the tensors of `trial`, which ran on `inputs`, into the verdict, and copies the rest.
void addTrial(Verdict& verdict, Trial& trial, std::string inputs);

/// From a verdict's results, diagnostics and own check: whether it passes, its totals and its summary.
void conclude(Verdict& verdict);

}  // namespace tilescope
