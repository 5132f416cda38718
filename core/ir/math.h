#pragma once

#include <span>
#include <string_view>

namespace tilescope {

enum class MathClass : std::uint8_t {
    Float,      // floats to a float of the same type; narrow floats are computed in float32
    FloatTest,  // a float to bool
    Number,     // a float or an integer to the same type
    BitCount,   // an integer to int32; narrow integers count within their own width
    Bits,       // 32-bit or 64-bit integers to the type of the last operand
};

/// A scalar function that ExprKind::Math may name. The simulator and the emitter implement each.
struct MathFunction {
    std::string_view name;
    int arity;
    MathClass kind;
};

std::span<const MathFunction> mathFunctions();
const MathFunction* findMathFunction(std::string_view name);

}  // namespace tilescope
