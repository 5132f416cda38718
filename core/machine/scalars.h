#pragma once

// Scalars in memory, with the arithmetic that core/ir/expr.h fixes.

#include <cstddef>
#include <cstring>
#include <string>

#include "core/ir/dtype.h"

namespace tilescope::machine {

template <typename T>
T readAs(const void* source) {
    T value;
    std::memcpy(&value, source, sizeof value);
    return value;
}

template <typename T>
void writeAs(void* destination, T value) {
    std::memcpy(destination, &value, sizeof value);
}

/// Of an integer or bool type. A uint64 keeps its bits.
inline std::int64_t readInteger(DType type, const void* source) {
    switch (type) {
        case DType::Bool: return readAs<std::uint8_t>(source) != 0 ? 1 : 0;
        case DType::Int8: return readAs<std::int8_t>(source);
        case DType::UInt8: return readAs<std::uint8_t>(source);
        case DType::Int16: return readAs<std::int16_t>(source);
        case DType::UInt16: return readAs<std::uint16_t>(source);
        case DType::Int32: return readAs<std::int32_t>(source);
        case DType::UInt32: return readAs<std::uint32_t>(source);
        default: return readAs<std::int64_t>(source);
    }
}

void writeInteger(DType type, void* destination, std::int64_t value);

// These two convert by value, and take any type.
double readNumber(DType type, const void* source);
void writeNumber(DType type, void* destination, double value);

void convert(DType from, const void* source, DType to, void* destination, std::size_t count);
std::string formatScalar(DType type, const void* source);

/// How a reduction or an atomic folds a value into another.
enum class Combine : std::uint8_t { Store, Load, CompareExchange, Add, Max, Min, AbsSum, AbsMax, And, Or, Xor };

/// From the [kind] or [atomic] of an operation.
Combine combineNamed(std::string_view name);

double combine(Combine kind, double total, double value);
std::int64_t combine(Combine kind, DType type, std::int64_t total, std::int64_t value);
void combineInto(Combine kind, DType type, void* total, const void* value);

/// A function of core/ir/math.h, on one lane. Floats are float32 or float64.
using MathRoutine = void (*)(const DType* types, const std::byte* const* operands, std::byte* result);
MathRoutine findMathRoutine(std::string_view name, DType firstType);

}  // namespace tilescope::machine
