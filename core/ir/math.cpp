#include "core/ir/math.h"

#include <algorithm>

namespace tilescope {
namespace {

using enum MathClass;

// Names and meanings are those of C's <math.h> unless a comment says otherwise.
constexpr MathFunction functions[] = {
    {"exp", 1, Float},          {"exp2", 1, Float},      {"exp10", 1, Float},
    {"expm1", 1, Float},        {"log", 1, Float},       {"log2", 1, Float},
    {"log10", 1, Float},        {"log1p", 1, Float},     {"sqrt", 1, Float},
    {"rsqrt", 1, Float},        {"cbrt", 1, Float},      {"sin", 1, Float},
    {"cos", 1, Float},          {"tan", 1, Float},       {"asin", 1, Float},
    {"acos", 1, Float},         {"atan", 1, Float},      {"sinh", 1, Float},
    {"cosh", 1, Float},         {"tanh", 1, Float},      {"asinh", 1, Float},
    {"acosh", 1, Float},        {"atanh", 1, Float},     {"erf", 1, Float},
    {"erfc", 1, Float},         {"floor", 1, Float},     {"ceil", 1, Float},
    {"trunc", 1, Float},        {"round", 1, Float},     {"nearbyint", 1, Float},
    {"pow", 2, Float},          {"atan2", 2, Float},     {"fmod", 2, Float},
    {"hypot", 2, Float},        {"copysign", 2, Float},  {"nextafter", 2, Float},
    {"fma", 3, Float},          {"isnan", 1, FloatTest}, {"isinf", 1, FloatTest},
    {"isfinite", 1, FloatTest}, {"abs", 1, Number},      {"popcount", 1, BitCount},
    {"clz", 1, BitCount},       {"ffs", 1, BitCount},  // the position of the lowest set bit, from 1; 0 if there is none
    {"brev", 1, Bits},                                 // reverses the bits
    {"mulhi", 2, Bits},                                // the high half of the product
    {"byte_perm", 3, Bits},                            // CUDA's __byte_perm
    {"dp4a", 3, Bits},  // c + the dot product of the four bytes of a and b, signed if their type is
};

}  // namespace

std::span<const MathFunction> mathFunctions() {
    return functions;
}

const MathFunction* findMathFunction(std::string_view name) {
    const auto* found = std::ranges::find(functions, name, &MathFunction::name);
    return found == std::end(functions) ? nullptr : found;
}

}  // namespace tilescope
