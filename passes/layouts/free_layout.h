#pragma once

#include "passes/layouts/site.h"

namespace tilescope {

/// Costs are in instructions a thread, roughly.
constexpr double barrierCost = 40;

/// The layout for a site of constant shape that no fragment constrains: each thread takes a vector along the
/// contiguous dimension, neighbouring threads take neighbouring vectors, and few threads idle. A site that is reduced
/// also keeps its rows within warps where it can.
Layout freeLayout(const Site& site);

/// How many of a thread digit's lowest values are lanes that XOR shuffles can combine: a power of two, 1 for none.
std::int64_t shuffledRadix(const Layout& layout, const Digit& digit, ThreadRange role);

}  // namespace tilescope
