#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilescope {

/// The type of one scalar. The IR has no vector types: wide accesses are instructions on regions.
enum class DType : std::uint8_t {
    Void,
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float8E4M3,  // the "fn" encoding: no infinities
    Float8E5M2,
    Float16,
    BFloat16,
    Float32,
    Float64,
    MBarrier,   // an element of a shared buffer, never a value
    TensorMap,  // the variable that names a TensorMap
};

/// The name in the text form, which is also torch's: "float16", "float8_e4m3fn".
std::string_view nameOf(DType type);
std::optional<DType> dtypeNamed(std::string_view name);

/// Storage size. A bool takes one byte.
int bytesOf(DType type);
inline int bitsOf(DType type) {
    return 8 * bytesOf(type);
}

bool isFloat(DType type);
inline bool isFp8(DType type) {
    return type == DType::Float8E4M3 || type == DType::Float8E5M2;
}
inline bool isNarrowFloat(DType type) {
    return isFloat(type) && bytesOf(type) < 4;
}
bool isSigned(DType type);    // int8 to int64
bool isUnsigned(DType type);  // uint8 to uint64
inline bool isInteger(DType type) {
    return isSigned(type) || isUnsigned(type);
}

inline bool isByteInteger(DType type) {
    return type == DType::Int8 || type == DType::UInt8;
}

/// The type that mixed operands are brought to: the float side, else the wider side, else the unsigned side.
DType promote(DType a, DType b);

/// Wraps `value` to an integer or bool type. A uint64 keeps its bits.
std::int64_t wrapTo(DType type, std::int64_t value);

/// The value of a float type nearest to `value`, ties to even. FP8 saturates to its largest finite value.
double roundTo(DType type, double value);

double largestFinite(DType floatType);
int mantissaBits(DType floatType);  // stored bits: 10 for float16

}  // namespace tilescope
