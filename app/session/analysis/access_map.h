#pragma once

// Pictures of one warp-wide access.

#include "app/session/analysis/banks.h"
#include "app/session/analysis/grid.h"

namespace tilescope {

struct AccessMap {
    /// For shared memory, a row for each wavefront and a column for each bank. For global memory, a row for each
    /// 128-byte line that is touched. A cell names the lanes that are served there.
    Grid grid;
    std::function<std::uint32_t(Cell)> lanesAt;
};

/// `baseBytes` is where the site's storage starts in shared memory.
AccessMap mapAccess(const AccessSite& site, const WarpAccess& access, std::int64_t baseBytes = 0);

/// The elements of a shared tile that the lanes reach, each with its lane.
std::vector<std::pair<Shape, int>> elementsReached(const Tile& tile, const AccessSite& site, const WarpAccess& access);

/// "8 wavefronts where 4 would do", "16 sectors, none wasted".
std::string describeCost(const AccessSite& site, const Cost& cost);

}  // namespace tilescope
