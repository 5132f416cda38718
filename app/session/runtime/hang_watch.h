#pragma once

// Under `run`, a repeated call only enqueues its kernel, so nothing waits for it with a time limit.

#include "core/launch/gpu.h"

namespace tilescope {

/// Where this is set, as by `run --wait`, every call waits instead.
constexpr const char* waitVariable = "TILESCOPE_WAIT";

/// Notes that `kernel`, a name that lives as long as the process, has been enqueued, and how long such a call took when
/// it was waited for. If calls then stop, and the stream does not catch up within the time-out and the time that its
/// calls should take, the hang is reported and the process ends. Costs no call of the driver.
void watchForHang(const Gpu& gpu, Stream stream, const std::string& kernel, double usualSeconds);

/// `endProcess` is called after that report, on a thread of its own, and has a moment to flush what it holds.
void setHangEnding(void (*endProcess)());

}  // namespace tilescope
