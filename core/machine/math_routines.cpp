#include <bit>
#include <cmath>
#include <map>

#include "core/ir/diagnostic.h"
#include "core/machine/scalars.h"

namespace tilescope::machine {
namespace {

using Types = const DType*;
using Operands = const std::byte* const*;
using Routines = std::map<std::string_view, MathRoutine>;

template <typename T, T (*function)(T)>
void unary(Types /*types*/, Operands in, std::byte* out) {
    writeAs(out, function(readAs<T>(in[0])));
}

template <typename T, T (*function)(T, T)>
void binary(Types /*types*/, Operands in, std::byte* out) {
    writeAs(out, function(readAs<T>(in[0]), readAs<T>(in[1])));
}

template <typename T>
T powerOfTen(T value) {
    return std::pow(T{10}, value);
}

template <typename T>
T inverseRoot(T value) {
    return static_cast<T>(1.0 / std::sqrt(double{value}));
}

template <typename T>
Routines floatRoutines() {
    return {
        {"exp", unary<T, std::exp>},
        {"exp2", unary<T, std::exp2>},
        {"exp10", unary<T, powerOfTen>},
        {"expm1", unary<T, std::expm1>},
        {"log", unary<T, std::log>},
        {"log2", unary<T, std::log2>},
        {"log10", unary<T, std::log10>},
        {"log1p", unary<T, std::log1p>},
        {"sqrt", unary<T, std::sqrt>},
        {"rsqrt", unary<T, inverseRoot>},
        {"cbrt", unary<T, std::cbrt>},
        {"sin", unary<T, std::sin>},
        {"cos", unary<T, std::cos>},
        {"tan", unary<T, std::tan>},
        {"asin", unary<T, std::asin>},
        {"acos", unary<T, std::acos>},
        {"atan", unary<T, std::atan>},
        {"sinh", unary<T, std::sinh>},
        {"cosh", unary<T, std::cosh>},
        {"tanh", unary<T, std::tanh>},
        {"asinh", unary<T, std::asinh>},
        {"acosh", unary<T, std::acosh>},
        {"atanh", unary<T, std::atanh>},
        {"erf", unary<T, std::erf>},
        {"erfc", unary<T, std::erfc>},
        {"floor", unary<T, std::floor>},
        {"ceil", unary<T, std::ceil>},
        {"trunc", unary<T, std::trunc>},
        {"round", unary<T, std::round>},
        {"nearbyint", unary<T, std::nearbyint>},
        {"abs", unary<T, std::fabs>},
        {"pow", binary<T, std::pow>},
        {"atan2", binary<T, std::atan2>},
        {"fmod", binary<T, std::fmod>},
        {"hypot", binary<T, std::hypot>},
        {"copysign", binary<T, std::copysign>},
        {"nextafter", binary<T, std::nextafter>},
        {"fma", [](Types, Operands in,
                   std::byte* out) { writeAs(out, std::fma(readAs<T>(in[0]), readAs<T>(in[1]), readAs<T>(in[2]))); }},
        {"isnan", [](Types, Operands in, std::byte* out) { writeAs(out, std::isnan(readAs<T>(in[0]))); }},
        {"isinf", [](Types, Operands in, std::byte* out) { writeAs(out, std::isinf(readAs<T>(in[0]))); }},
        {"isfinite", [](Types, Operands in, std::byte* out) { writeAs(out, std::isfinite(readAs<T>(in[0]))); }},
    };
}

std::uint64_t bitsAt(DType type, const std::byte* source) {
    return readInteger(type, source) & ~std::uint64_t{0} >> (64 - bitsOf(type));
}

void absolute(Types types, Operands in, std::byte* out) {
    writeInteger(types[0], out, combine(Combine::AbsSum, types[0], 0, readInteger(types[0], in[0])));
}

void countOnes(Types types, Operands in, std::byte* out) {
    writeAs<std::int32_t>(out, std::popcount(bitsAt(types[0], in[0])));
}

void countLeadingZeros(Types types, Operands in, std::byte* out) {
    writeAs<std::int32_t>(out, bitsOf(types[0]) - std::bit_width(bitsAt(types[0], in[0])));
}

void findFirstSet(Types types, Operands in, std::byte* out) {
    const std::uint64_t bits = bitsAt(types[0], in[0]);
    writeAs<std::int32_t>(out, bits == 0 ? 0 : std::countr_zero(bits) + 1);
}

void reverseBits(Types types, Operands in, std::byte* out) {
    const std::uint64_t bits = bitsAt(types[0], in[0]);
    std::uint64_t reversed = 0;
    for (int bit = 0; bit < bitsOf(types[0]); ++bit) {
        reversed = reversed << 1 | (bits >> bit & 1);
    }
    writeInteger(types[0], out, static_cast<std::int64_t>(reversed));
}

void multiplyHigh(Types types, Operands in, std::byte* out) {
    const auto widen = [&](const std::byte* source) {
        return isSigned(types[0]) ? static_cast<__uint128_t>(readInteger(types[0], source)) : bitsAt(types[0], source);
    };
    writeInteger(types[0], out, static_cast<std::int64_t>(widen(in[0]) * widen(in[1]) >> bitsOf(types[0])));
}

void permuteBytes(Types /*types*/, Operands in, std::byte* out) {
    const auto selectors = readAs<std::uint32_t>(in[2]);
    for (int index = 0; index < 4; ++index) {
        const unsigned selector = selectors >> 4 * index & 7;
        out[index] = in[selector / 4][selector % 4];
    }
}

void dotProduct(Types types, Operands in, std::byte* out) {
    const auto byteOf = [&](int operand, int index) {
        return readInteger(isSigned(types[operand]) ? DType::Int8 : DType::UInt8, in[operand] + index);
    };
    auto sum = readAs<std::uint32_t>(in[2]);
    for (int index = 0; index < 4; ++index) {
        sum += byteOf(0, index) * byteOf(1, index);
    }
    writeAs(out, sum);
}

}  // namespace

MathRoutine findMathRoutine(std::string_view name, DType firstType) {
    static const Routines floats = floatRoutines<float>();
    static const Routines doubles = floatRoutines<double>();
    static const Routines integers{{"abs", absolute},           {"popcount", countOnes}, {"clz", countLeadingZeros},
                                   {"ffs", findFirstSet},       {"brev", reverseBits},   {"mulhi", multiplyHigh},
                                   {"byte_perm", permuteBytes}, {"dp4a", dotProduct}};
    const Routines& routines = firstType == DType::Float64 ? doubles : isFloat(firstType) ? floats : integers;
    const auto found = routines.find(name);
    if (found == routines.end()) {
        fail("unsupported", {}, "the simulator has no function {} of {}", name, nameOf(firstType));
    }
    return found->second;
}

}  // namespace tilescope::machine
