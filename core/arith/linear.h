#pragma once

#include "core/ir/expr.h"

namespace tilescope {

struct Term {
    Expr atom;  // not itself a sum, a constant or a constant multiple
    std::int64_t factor = 1;
};

/// An int32 or int64 expression as a constant plus multiples of distinct atoms.
struct Linear {
    DType type = DType::Int32;
    std::vector<Term> terms;
    std::int64_t constant = 0;

    static bool suits(DType type) { return type == DType::Int32 || type == DType::Int64; }
    static Linear of(const Expr& expr);

    void add(const Expr& expr, std::int64_t factor);

    /// Largest factors first, as indices are written, and the constant last.
    Expr toExpr() const;

    /// The terms whose factor `divisor` divides, divided by it; and the rest, with the whole constant.
    std::pair<Linear, Linear> split(std::int64_t divisor) const;

    /// 1 or -1 if the terms are those of `other` times that; else 0. Constants are not compared.
    int signRelativeTo(const Linear& other) const;
};

}  // namespace tilescope
