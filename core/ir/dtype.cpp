#include "core/ir/dtype.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tilescope {
namespace {

struct TypeInfo {
    std::string_view name;
    int bytes = 0;
    int mantissaBits = 0;
    int minExponent = 0;  // of a normal number
    double largest = 0;
};

// In the order of DType.
constexpr TypeInfo types[] = {
    {"void", 0},
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float8_e4m3fn", 1, 3, -6, 448.0},
    {"float8_e5m2", 1, 2, -14, 57344.0},
    {"float16", 2, 10, -14, 65504.0},
    {"bfloat16", 2, 7, -126, 0x1.fep127},
    {"float32", 4, 23, -126, std::numeric_limits<float>::max()},
    {"float64", 8, 52, -1022, std::numeric_limits<double>::max()},
    {"mbarrier", 8},
    {"tensor_map", 128},
};

const TypeInfo& infoOf(DType type) {
    return types[static_cast<int>(type)];
}

}  // namespace

std::string_view nameOf(DType type) {
    return infoOf(type).name;
}

std::optional<DType> dtypeNamed(std::string_view name) {
    const auto* found = std::ranges::find(types, name, &TypeInfo::name);
    return found == std::end(types) ? std::nullopt : std::optional(static_cast<DType>(found - types));
}

int bytesOf(DType type) {
    return infoOf(type).bytes;
}

bool isFloat(DType type) {
    return type >= DType::Float8E4M3 && type <= DType::Float64;
}

bool isSigned(DType type) {
    return type >= DType::Int8 && type <= DType::Int64;
}

bool isUnsigned(DType type) {
    return type >= DType::UInt8 && type <= DType::UInt64;
}

DType promote(DType a, DType b) {
    if (a == b || b == DType::Bool) {
        return a;
    }
    if (a == DType::Bool) {
        return b;
    }
    if (isFloat(a) != isFloat(b)) {
        return isFloat(a) ? a : b;
    }
    if (bytesOf(a) != bytesOf(b)) {
        return bytesOf(a) > bytesOf(b) ? a : b;
    }
    if (isFloat(a)) {
        return DType::Float32;  // two formats of one size: neither holds the other
    }
    return isUnsigned(a) ? a : b;
}

std::int64_t wrapTo(DType type, std::int64_t value) {
    if (type == DType::Bool) {
        return value != 0 ? 1 : 0;
    }
    const int unusedBits = 64 - bitsOf(type);
    const std::uint64_t raised = static_cast<std::uint64_t>(value) << unusedBits;
    return isSigned(type) ? static_cast<std::int64_t>(raised) >> unusedBits
                          : static_cast<std::int64_t>(raised >> unusedBits);
}

double roundTo(DType type, double value) {
    const TypeInfo& info = infoOf(type);
    if (std::isnan(value) || value == 0) {
        return value;
    }
    if (std::isfinite(value)) {
        const int lastBit = std::max(std::ilogb(value), info.minExponent) - info.mantissaBits;
        value = std::ldexp(std::nearbyint(std::ldexp(value, -lastBit)), lastBit);
    }
    const double overflow = info.bytes == 1 ? info.largest : std::numeric_limits<double>::infinity();
    return std::abs(value) > info.largest ? std::copysign(overflow, value) : value;
}

double largestFinite(DType floatType) {
    return infoOf(floatType).largest;
}

int mantissaBits(DType floatType) {
    return infoOf(floatType).mantissaBits;
}

}  // namespace tilescope
