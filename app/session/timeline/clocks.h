#pragma once

// The pass record-clocks, which is off unless it is asked for, as a step of a compiled kernel.

#include "app/session/compile.h"
#include "passes/profile/record_clocks.h"

namespace tilescope::profile {

/// Like findPass, but it knows record-clocks too.
const Pass* findAnyPass(std::string_view name);

bool recordsClocks(const Compiled& compiled);

/// `compiled` with the pass as its last. It is returned as it is if it has failed, or has the pass already.
Compiled withClocks(Compiled compiled);

/// Likewise, with probes in just the launch that `recording` was made from.
Compiled withClocks(Compiled compiled, const ClockRecording& recording);

Compiled withoutClocks(Compiled compiled);

}  // namespace tilescope::profile
