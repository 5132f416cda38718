#include "core/machine/scalars.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>

#include "core/ir/diagnostic.h"
#include "core/machine/isa/formats.h"

namespace tilescope::machine {
namespace {

bool fitsFloat32(DType type) {
    return isFloat(type) && type != DType::Float64;
}

std::int64_t saturate(DType type, double value) {
    const int bits = isSigned(type) ? bitsOf(type) - 1 : bitsOf(type);
    const double limit = std::ldexp(1.0, bits);
    if (std::isnan(value)) {
        return 0;
    }
    if (value >= limit) {
        return static_cast<std::int64_t>(~std::uint64_t{0} >> (64 - bits));
    }
    if (isSigned(type)) {
        return static_cast<std::int64_t>(std::max(value, -limit));
    }
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(std::max(value, 0.0)));
}

/// Bits that a double cannot hold are folded into its last, so that a later rounding is the only one.
double widenRoundingToOdd(DType type, std::int64_t value) {
    const bool negative = isSigned(type) && value < 0;
    std::uint64_t magnitude = negative ? -static_cast<std::uint64_t>(value) : value;
    const int excess = std::max(0, static_cast<int>(std::bit_width(magnitude)) - 53);
    const std::uint64_t dropped = magnitude & ((std::uint64_t{1} << excess) - 1);
    magnitude = (magnitude - dropped) | (dropped != 0 ? std::uint64_t{1} << excess : 0);
    return negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
}

void convertOne(DType from, const std::byte* source, DType to, std::byte* destination) {
    if (isFloat(from) || to == DType::Float64) {
        writeNumber(to, destination, readNumber(from, source));
    } else if (isFloat(to)) {
        writeNumber(to, destination, widenRoundingToOdd(from, readInteger(from, source)));
    } else {
        writeInteger(to, destination, readInteger(from, source));
    }
}

}  // namespace

void writeInteger(DType type, void* destination, std::int64_t value) {
    const std::int64_t bits = type == DType::Bool && value != 0 ? 1 : value;
    std::memcpy(destination, &bits, bytesOf(type));
}

double readNumber(DType type, const void* source) {
    switch (type) {
        case DType::Float64: return readAs<double>(source);
        case DType::Float32: return readAs<float>(source);
        case DType::Float16:
        case DType::BFloat16: return isa::decodeFloat(type, readAs<std::uint16_t>(source));
        case DType::Float8E4M3:
        case DType::Float8E5M2: return isa::decodeFloat(type, readAs<std::uint8_t>(source));
        case DType::UInt64: return static_cast<double>(readAs<std::uint64_t>(source));
        default: return static_cast<double>(readInteger(type, source));
    }
}

void writeNumber(DType type, void* destination, double value) {
    if (type == DType::Float64) {
        writeAs(destination, value);
    } else if (type == DType::Float32) {
        writeAs(destination, static_cast<float>(value));
    } else if (isFloat(type)) {
        const std::uint32_t bits = isa::encodeFloat(type, static_cast<float>(roundTo(type, value)));
        std::memcpy(destination, &bits, bytesOf(type));
    } else if (type == DType::Bool) {
        writeAs(destination, value != 0);
    } else {
        writeInteger(type, destination, saturate(type, value));
    }
}

void convert(DType from, const void* source, DType to, void* destination, std::size_t count) {
    const auto* in = static_cast<const std::byte*>(source);
    auto* out = static_cast<std::byte*>(destination);
    const std::size_t inBytes = bytesOf(from);
    const std::size_t outBytes = bytesOf(to);
    if (from == to) {
        std::copy_n(in, count * inBytes, out);
    } else if (fitsFloat32(from) && fitsFloat32(to)) {
        std::array<float, 512> values;
        for (std::size_t done = 0; done < count; done += values.size()) {
            const std::size_t batch = std::min(values.size(), count - done);
            isa::decodeFloats(from, in + done * inBytes, values.data(), batch);
            isa::encodeFloats(to, values.data(), out + done * outBytes, batch);
        }
    } else {
        for (std::size_t index = 0; index < count; ++index) {
            convertOne(from, in + index * inBytes, to, out + index * outBytes);
        }
    }
}

std::string formatScalar(DType type, const void* source) {
    if (isFloat(type)) {
        const double value = readNumber(type, source);
        return type == DType::Float64 ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
    }
    return type == DType::UInt64 ? std::to_string(readAs<std::uint64_t>(source))
                                 : std::to_string(readInteger(type, source));
}

Combine combineNamed(std::string_view name) {
    using enum Combine;
    static const std::map<std::string_view, Combine> kinds{
        {"add", Add},   {"sum", Add},        {"max", Max},       {"min", Min},
        {"and", And},   {"bitand", And},     {"or", Or},         {"bitor", Or},
        {"xor", Xor},   {"bitxor", Xor},     {"abssum", AbsSum}, {"absmax", AbsMax},
        {"load", Load}, {"exchange", Store}, {"store", Store},   {"compare_exchange", CompareExchange},
    };
    const auto found = kinds.find(name);
    if (found == kinds.end()) {
        fail("unsupported", {}, "there is no reduction or atomic named '{}'", name);
    }
    return found->second;
}

double combine(Combine kind, double total, double value) {
    switch (kind) {
        case Combine::Add: return total + value;
        case Combine::AbsSum: return total + std::abs(value);
        case Combine::Max: return std::fmax(total, value);
        case Combine::AbsMax: return std::fmax(total, std::abs(value));
        case Combine::Min: return std::fmin(total, value);
        case Combine::Load: return total;
        default: return value;
    }
}

std::int64_t combine(Combine kind, DType type, std::int64_t total, std::int64_t value) {
    const auto bitsOfTotal = static_cast<std::uint64_t>(total);
    auto bits = static_cast<std::uint64_t>(value);
    if ((kind == Combine::AbsSum || kind == Combine::AbsMax) && isSigned(type) && value < 0) {
        bits = wrapTo(type, static_cast<std::int64_t>(-bits));
    }
    const bool larger = type == DType::UInt64 ? bits > bitsOfTotal : static_cast<std::int64_t>(bits) > total;
    switch (kind) {
        case Combine::Add:
        case Combine::AbsSum: return static_cast<std::int64_t>(bitsOfTotal + bits);
        case Combine::Max:
        case Combine::AbsMax: return larger ? static_cast<std::int64_t>(bits) : total;
        case Combine::Min: return larger ? total : value;
        case Combine::And: return total & value;
        case Combine::Or: return total | value;
        case Combine::Xor: return total ^ value;
        case Combine::Load: return total;
        default: return value;
    }
}

void combineInto(Combine kind, DType type, void* total, const void* value) {
    if (kind == Combine::Store || kind == Combine::CompareExchange) {
        std::memcpy(total, value, bytesOf(type));
    } else if (kind == Combine::Load) {
        return;
    } else if (isFloat(type)) {
        writeNumber(type, total, combine(kind, readNumber(type, total), readNumber(type, value)));
    } else {
        writeInteger(type, total, combine(kind, type, readInteger(type, total), readInteger(type, value)));
    }
}

}  // namespace tilescope::machine
