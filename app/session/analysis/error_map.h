#pragma once

#include "app/session/analysis/grid.h"
#include "core/compare/comparison.h"

namespace tilescope {

/// A tensor's elements, coloured by how wrong they are. Zoomed out, a square of elements shows its worst one, so a
/// single mismatch among millions stays visible.
Grid errorMap(std::shared_ptr<const Comparison> comparison);

std::string_view nameOf(ElementState state);

}  // namespace tilescope
