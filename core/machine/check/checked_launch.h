#pragma once

#include "core/machine/launch.h"

namespace tilescope::machine {

/// Like runGrid, with the race detectors watching.
bool runCheckedGrid(Launch& launch);

}  // namespace tilescope::machine
