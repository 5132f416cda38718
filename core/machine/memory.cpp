#include "core/machine/memory.h"

#include <algorithm>
#include <numeric>

namespace tilescope::machine {

Shape Memory::indexAt(const std::byte* address) const {
    std::vector<std::size_t> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](std::size_t dim) { return strides[dim]; });
    std::int64_t rest = (address - data) / bytesOf(type);
    Shape index(shape.size());
    for (const std::size_t dim : order) {
        if (strides[dim] != 0 && shape[dim] > 1) {
            index[dim] = rest / strides[dim];
            rest %= strides[dim];
        }
    }
    return index;
}

}  // namespace tilescope::machine
