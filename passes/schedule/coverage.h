#pragma once

#include <span>

#include "core/ir/module.h"

namespace tilescope {

/// The first statement within `statements` that may read a value that `buffer` held before them; null if every
/// element that they read is one that they have written.
Stmt firstReadOfOldValue(std::span<const Stmt> statements, const Buffer& buffer);

/// False only if no two statements within `statements`, nor two iterations of a serial loop there, write one element.
bool mayWriteTwice(const Block& statements, const Buffer& buffer);

}  // namespace tilescope
