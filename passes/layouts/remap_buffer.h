#pragma once

// For a user's layout that fits no digits, and for one on a global tensor: it is substituted into the indices.

#include <functional>

#include "core/ir/stmt.h"

namespace tilescope {

/// `body` with each `buffer[indices]` replaced by `replacement[place(indices)]`, and the buffer's Alloc, if it is in
/// `body`, by the replacement's. Copies and fills of the buffer become Parallel loops first. Nothing if an operation
/// needs its elements where they are, as a gemm or a view does.
std::optional<Block> remapBuffer(const Block& body, const Buffer& buffer, const Buffer& replacement,
                                 const std::function<Exprs(const Exprs&)>& place);

}  // namespace tilescope
