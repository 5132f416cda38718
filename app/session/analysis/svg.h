#pragma once

#include "app/session/analysis/grid.h"

namespace tilescope {

/// The whole grid, with its title, rulers and legend. A large grid loses its labels, and a huge one is thinned.
std::string toSvg(const Grid& grid);

}  // namespace tilescope
