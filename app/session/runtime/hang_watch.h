#pragma once

// Under `run`, a repeated call only enqueues its kernel, so nothing waits for it with a time limit.

#include "core/launch/gpu.h"

namespace tilescope {

/// Where this is set, as by `run --wait`, every call waits instead.
constexpr const char* waitVariable = "TILESCOPE_WAIT";

/// Notes that `kernel`, a name that lives as long as the process, has been enqueued. If calls then stop and the stream
/// does not catch up within the time-out, standard error says so. The script goes on, since the stream may only have
/// a long queue. Costs no call of the driver.
void watchForHang(const Gpu& gpu, Stream stream, const std::string& kernel);

}  // namespace tilescope
