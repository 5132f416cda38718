#pragma once

#include "app/session/analysis/grid.h"
#include "core/machine/debug/results.h"

namespace tilescope {

/// A buffer's values at a stop of the debugger, as a heat map.
struct ValueMap {
    Grid grid;
    std::function<std::optional<Shape>(Cell)> elementAt;
    std::function<Cell(const Shape&)> cellOf;
};

/// A buffer that has no physical order is drawn in logical order either way.
ValueMap mapValues(std::shared_ptr<const BufferState> buffer, bool physicalOrder);

}  // namespace tilescope
