#pragma once

#include "core/arith/analyzer.h"

namespace tilescope::frontend {

/// Turns each condition on the thread index that has a tile operation or a Parallel loop under it into roles, and
/// chains roles that follow one another and are meant to run side by side.
Kernel findRoles(const Kernel& kernel);

/// The value of `expr` in each thread of `role`. Nothing unless it is a function of the thread index alone.
std::optional<Shape> valuesInRole(const Expr& expr, const Analyzer& analyzer, const Var& threadIndex, ThreadRange role);

}  // namespace tilescope::frontend
