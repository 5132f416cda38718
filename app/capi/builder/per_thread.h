#pragma once

#include "app/capi/builder/annotations.h"

namespace tilescope::frontend {

/// TileLang spells some per-thread things as it spells collective ones. This makes them what they are:
///  - A fragment that threads never share out among themselves is a local buffer.
///  - A copy or a fill is a loop of each thread's own if an operand is local or differs among the threads, or if
///    only scattered threads reach it.
Kernel expandPerThreadOps(const Kernel& kernel, const KernelAnnotations& annotations);

}  // namespace tilescope::frontend
