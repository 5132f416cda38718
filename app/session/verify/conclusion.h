#pragma once

#include "app/session/verify.h"

namespace tilescope {

constexpr std::string_view simulatedSource = "the simulated source";

/// From a verdict's results, diagnostics and own check: whether it passes, its totals and its summary.
void conclude(Verdict& verdict);

}  // namespace tilescope
