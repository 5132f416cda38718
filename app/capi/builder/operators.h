#pragma once

// The operators of the source languages, by name, in terms of the IR's.
//
// A slice that is used as a value is a vector. The IR has no vector types, so a vector is a scalar expression of
// a lane variable, and the statement that stores it becomes a loop over that variable.

#include "core/ir/expr.h"

namespace tilescope::frontend {

/// An operand as the source wrote it. A literal has no type of its own until it meets another operand.
struct Operand {
    Expr value;
    bool isLiteral = false;  // a float literal is held as float64

    /// The value, with a literal as int32 (int64 if it must be) or float32.
    Expr typed() const;
};

/// An operator ("add", "floordiv", "lt", "not", "select"), a hardware value ("shuffle_xor", "clock") or a function
/// of core/ir/math.h. Names are those of the text form.
Expr applyOperator(std::string_view name, const std::vector<Operand>& operands);

/// A select, written as `and` or `or` where it is one.
Expr choose(const Expr& condition, const Expr& then, const Expr& otherwise);

/// The bits of `value`, a scalar or a vector, as `lanes` values of `type`.
Expr reinterpretOperand(DType type, std::int64_t lanes, const Expr& value);

/// One lane of a vector. A scalar is the same in all.
Expr extractLane(const Expr& vector, const Expr& lane);

/// A region of one dimension as a vector. Anything else is returned as it is.
Expr asValue(const Expr& expr);

Var laneVariable(std::int64_t lanes);
std::int64_t lanesIn(const Var& lane);

/// The lane variable of a vector; null for a scalar.
Var laneOf(const Expr& expr);

}  // namespace tilescope::frontend
