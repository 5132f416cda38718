#pragma once

// Elements in memory, as numbers. A double holds every value exactly, but for 64-bit integers past 2^53.

#include <cstddef>
#include <span>

#include "core/ir/dtype.h"

namespace tilescope {

double readElement(DType type, const std::byte* address);

/// Rounds to a float type. An integer type keeps the low bits, so 200 is -56 as an int8.
void writeElement(DType type, std::byte* address, double value);

/// Reads values.size() elements that lie next to one another.
void readElements(DType type, const std::byte* address, std::span<double> values);

/// The byte that fills a tensor before a kernel writes it: a NaN in every float type, and an unlikely integer.
std::byte poisonOf(DType type);
bool isPoison(DType type, const std::byte* address);

}  // namespace tilescope
