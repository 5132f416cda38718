#pragma once

#include <cstddef>
#include <functional>

namespace tilescope {

/// Calls `work` with each number below `count`, in rising order, on all cores. Throws what one of the calls threw.
void forEachInParallel(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace tilescope
