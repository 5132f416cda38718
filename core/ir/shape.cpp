#include "core/ir/shape.h"

#include <functional>
#include <numeric>

namespace tilescope {

std::int64_t product(const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Shape rowMajorStrides(const Shape& shape) {
    Shape strides(shape.size(), 1);
    for (std::size_t dim = shape.size(); dim-- > 1;) {
        strides[dim - 1] = strides[dim] * shape[dim];
    }
    return strides;
}

Shape indexAt(const Shape& shape, std::int64_t position) {
    Shape index(shape.size());
    for (auto dim = std::ssize(shape) - 1; dim >= 0; --dim) {
        index[dim] = position % shape[dim];
        position /= shape[dim];
    }
    return index;
}

std::int64_t positionOf(const Shape& shape, const Shape& index) {
    std::int64_t position = 0;
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
        position = (position * shape[dim]) + index[dim];
    }
    return position;
}

bool nextIndex(Shape& index, const Shape& shape) {
    for (std::size_t dim = index.size(); dim-- > 0;) {
        if (++index[dim] < shape[dim]) {
            return true;
        }
        index[dim] = 0;
    }
    return false;
}

}  // namespace tilescope
