#pragma once

// Other rounding errors, which show where a reference is on the edge between two results.

#include "core/ir/module.h"

namespace tilescope {

/// `source` with other rounding errors, of the relative size `roundoff`. In rounds 0 and 1, values move up and then
/// down before each conversion to FP8 or to an integer. In later rounds, each inexact result moves at random.
Module disturb(const Module& source, double roundoff, int round);

}  // namespace tilescope
