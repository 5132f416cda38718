#pragma once

#include "app/session/timeline/timeline.h"

namespace tilescope::profile {

/// The Chrome trace format, with one process for each timeline. A step of a plan takes a microsecond.
std::string toChromeTrace(std::span<const Timeline> timelines);

}  // namespace tilescope::profile
