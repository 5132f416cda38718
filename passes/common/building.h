#pragma once

// Pieces of code that several passes write.

#include <functional>

#include "core/ir/stmt.h"

namespace tilescope {

/// `for name in unrolled(extent)` around what `body` makes of the index; with an extent of 1, just that.
Block unrolled(const Origin& origin, const std::string& name, std::int64_t extent,
               const std::function<Block(const Expr& index)>& body, const Attrs& attrs = {});

/// `body` under `condition`, unless that is a constant.
Block guardedBy(const Origin& origin, const Expr& condition, Block body);

/// A variable for `value`, declared in `out`. Constants and variables stand for themselves.
Expr named(const Origin& origin, const std::string& name, const Expr& value, Block& out);

/// A Local view of the registers that each thread has of `fragment`, which must have its layout.
Buffer makeRegisterView(const Buffer& fragment);

}  // namespace tilescope
