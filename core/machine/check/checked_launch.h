#pragma once

#include "core/machine/launch.h"

namespace tilescope::machine {

/// Like runGrid, with the checkers of this folder watching.
bool runCheckedGrid(Launch& launch);

}  // namespace tilescope::machine
