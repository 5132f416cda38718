#include "core/machine/isa/formats.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/system/wide_vectors.h"

namespace tilescope::isa {
namespace {

constexpr std::uint16_t nan16 = 0x7fff;  // what cvt gives, in both 16-bit formats
constexpr std::uint8_t nan8 = 0x7f;

/// The top bits of a float32 after `dropped` bits are rounded away, ties to even.
constexpr std::uint32_t roundBits(std::uint32_t bits, int dropped) {
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

class Fp8Format {
public:
    Fp8Format(int mantissaBits, int bias, int largestCode, bool hasInfinity)
        : m_mantissaBits(mantissaBits), m_bias(bias), m_largestCode(largestCode) {
        for (int code = 0; code < 128; ++code) {
            const int exponent = code >> mantissaBits;
            const int mantissa = code % (1 << mantissaBits) + (exponent == 0 ? 0 : 1 << mantissaBits);
            m_values[code] = std::ldexp(static_cast<float>(mantissa), std::max(exponent, 1) - bias - mantissaBits);
            if (code > largestCode) {
                m_values[code] = hasInfinity && code == largestCode + 1 ? INFINITY : NAN;
            }
            m_values[code + 128] = -m_values[code];
        }
    }

    float decode(std::uint8_t code) const { return m_values[code]; }

    std::uint8_t encode(float value) const {
        if (std::isnan(value)) {
            return nan8;
        }
        const int sign = std::signbit(value) ? 128 : 0;
        const float magnitude = std::min(std::abs(value), m_values[m_largestCode]);
        if (magnitude < m_values[1 << m_mantissaBits]) {
            return sign | static_cast<int>(std::nearbyint(magnitude / m_values[1]));
        }
        const std::uint32_t rounded = roundBits(std::bit_cast<std::uint32_t>(magnitude), 23 - m_mantissaBits);
        return sign | (rounded - ((127 - m_bias) << m_mantissaBits));
    }

private:
    int m_mantissaBits;
    int m_bias;
    int m_largestCode;
    std::array<float, 256> m_values{};
};

const Fp8Format& fp8Format(DType type) {
    static const Fp8Format e4m3(3, 7, 0x7e, false);
    static const Fp8Format e5m2(2, 15, 0x7b, true);
    return type == DType::Float8E4M3 ? e4m3 : e5m2;
}

template <typename From, typename To, typename Convert>
[[gnu::always_inline]] inline void convertAll(const void* source, void* destination, std::size_t count,
                                              const Convert& convert) {
    for (std::size_t i = 0; i < count; ++i) {
        From value;
        std::memcpy(&value, static_cast<const std::byte*>(source) + i * sizeof(From), sizeof value);
        const To converted = convert(value);
        std::memcpy(static_cast<std::byte*>(destination) + i * sizeof(To), &converted, sizeof converted);
    }
}

TILESCOPE_WIDE_VECTORS void decodeHalves(const void* source, float* values, std::size_t count) {
    convertAll<_Float16, float>(source, values, count, [](_Float16 value) { return static_cast<float>(value); });
}

TILESCOPE_WIDE_VECTORS void encodeHalves(const float* values, void* destination, std::size_t count) {
    convertAll<float, std::uint16_t>(values, destination, count, [](float value) {
        const auto bits = std::bit_cast<std::uint16_t>(static_cast<_Float16>(value));
        return std::isnan(value) ? nan16 : bits;
    });
}

}  // namespace

void decodeFloats(DType type, const void* source, float* values, std::size_t count) {
    switch (type) {
        case DType::Float32: std::memmove(values, source, count * sizeof(float)); break;
        case DType::Float16: decodeHalves(source, values, count); break;
        case DType::BFloat16:
            convertAll<std::uint16_t, std::uint32_t>(source, values, count,
                                                     [](std::uint32_t bits) { return bits << 16; });
            break;
        default: {
            const Fp8Format& format = fp8Format(type);
            convertAll<std::uint8_t, float>(source, values, count,
                                            [&](std::uint8_t code) { return format.decode(code); });
        }
    }
}

void encodeFloats(DType type, const float* values, void* destination, std::size_t count) {
    switch (type) {
        case DType::Float32: std::memmove(destination, values, count * sizeof(float)); break;
        case DType::Float16: encodeHalves(values, destination, count); break;
        case DType::BFloat16:
            convertAll<float, std::uint16_t>(values, destination, count, [](float value) {
                return std::isnan(value) ? nan16 : roundBits(std::bit_cast<std::uint32_t>(value), 16);
            });
            break;
        default: {
            const Fp8Format& format = fp8Format(type);
            convertAll<float, std::uint8_t>(values, destination, count,
                                            [&](float value) { return format.encode(value); });
        }
    }
}

float decodeFloat(DType type, std::uint32_t bits) {
    float value = 0;
    decodeFloats(type, &bits, &value, 1);
    return value;
}

std::uint32_t encodeFloat(DType type, float value) {
    std::uint32_t bits = 0;
    encodeFloats(type, &value, &bits, 1);
    return bits;
}

void truncateToTf32(float* values, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
        values[i] = std::bit_cast<float>(std::bit_cast<std::uint32_t>(values[i]) & 0xffffe000);
    }
}

void decodeInts(DType type, const void* source, std::int32_t* values, std::size_t count) {
    switch (type) {
        case DType::Int8: std::copy_n(static_cast<const std::int8_t*>(source), count, values); break;
        case DType::UInt8: std::copy_n(static_cast<const std::uint8_t*>(source), count, values); break;
        default: std::memmove(values, source, count * sizeof(std::int32_t));
    }
}

}  // namespace tilescope::isa
