#pragma once

#include "app/cli/reports/json.h"
#include "app/session/timeline/profile.h"

namespace tilescope {

/// Its summary, and where each lane of threads spends most of its time.
void printTimeline(const profile::Timeline& timeline);
OrderedJson jsonOfTimeline(const profile::Timeline& timeline);
OrderedJson jsonOfMeasurement(const profile::Measurement& measurement);

}  // namespace tilescope
