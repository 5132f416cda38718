#pragma once

#include <functional>

#include "core/ir/module.h"

namespace tilescope::frontend {

/// TileLang spells some per-thread things as it spells collective ones. This makes them what they are:
///  - A fragment that threads never share out among themselves is a local buffer.
///  - A copy or a fill is a loop of each thread's own if an operand is local or differs among the threads, or if
///    only scattered threads reach it.
///  - The role's first thread, which issued its tcgen05 gemms, is the one to commit them.
Kernel expandPerThreadOps(const Kernel& kernel, const std::function<bool(const Buffer&)>& staysFragment);

}  // namespace tilescope::frontend
