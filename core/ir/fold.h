#pragma once

// Integer operations on constants, with the meaning that expr.h gives them.

#include "core/ir/expr.h"

namespace tilescope {

inline std::int64_t floorDiv(std::int64_t a, std::int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

inline std::int64_t floorMod(std::int64_t a, std::int64_t b) {
    return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}

/// `type` is that of the (left) operand. Nothing for a division by zero or a shift by more than the width.
std::optional<std::int64_t> foldBinary(ExprKind kind, DType type, std::int64_t a, std::int64_t b);
std::int64_t foldUnary(ExprKind kind, DType type, std::int64_t a);

}  // namespace tilescope
