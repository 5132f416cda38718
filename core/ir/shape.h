#pragma once

// Constant shapes, and indices into them. A position counts the elements in row-major order.

#include <cstdint>
#include <vector>

namespace tilescope {

using Shape = std::vector<std::int64_t>;

std::int64_t product(const Shape& shape);
Shape rowMajorStrides(const Shape& shape);

Shape indexAt(const Shape& shape, std::int64_t position);
std::int64_t positionOf(const Shape& shape, const Shape& index);

/// Steps `index` to the next element of `shape`. False after the last.
bool nextIndex(Shape& index, const Shape& shape);

}  // namespace tilescope
