#pragma once

#include <bit>
#include <concepts>
#include <cstdint>

namespace tilescope {

/// For a `value` that is not negative.
constexpr auto divideUp(std::integral auto value, std::integral auto divisor) {
    return (value + divisor - 1) / divisor;
}

constexpr std::int64_t roundUp(std::int64_t value, std::int64_t multiple) {
    return divideUp(value, multiple) * multiple;
}

/// The logarithm to base 2, rounded down; -1 for 0.
constexpr int highestBit(std::int64_t value) {
    return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value))) - 1;
}

}  // namespace tilescope
