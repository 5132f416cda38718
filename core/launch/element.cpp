#include "core/launch/element.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/machine/isa/formats.h"
#include "core/machine/scalars.h"

namespace tilescope {
namespace {

template <typename Stored>
void readAs(const std::byte* address, std::span<double> values) {
    for (double& value : values) {
        Stored stored{};
        std::memcpy(&stored, address, sizeof stored);
        value = static_cast<double>(stored);
        address += sizeof stored;
    }
}

void readNarrowFloats(DType type, const std::byte* address, std::span<double> values) {
    std::array<float, 256> floats;
    for (std::size_t done = 0; done < values.size(); done += floats.size()) {
        const std::size_t count = std::min(floats.size(), values.size() - done);
        isa::decodeFloats(type, address + done * bytesOf(type), floats.data(), count);
        std::copy_n(floats.begin(), count, values.begin() + done);
    }
}

}  // namespace

void readElements(DType type, const std::byte* address, std::span<double> values) {
    switch (type) {
        case DType::Bool:
        case DType::UInt8: return readAs<std::uint8_t>(address, values);
        case DType::UInt16: return readAs<std::uint16_t>(address, values);
        case DType::UInt32: return readAs<std::uint32_t>(address, values);
        case DType::UInt64: return readAs<std::uint64_t>(address, values);
        case DType::Int8: return readAs<std::int8_t>(address, values);
        case DType::Int16: return readAs<std::int16_t>(address, values);
        case DType::Int32: return readAs<std::int32_t>(address, values);
        case DType::Int64: return readAs<std::int64_t>(address, values);
        case DType::Float32: return readAs<float>(address, values);
        case DType::Float64: return readAs<double>(address, values);
        default: return readNarrowFloats(type, address, values);
    }
}

double readElement(DType type, const std::byte* address) {
    double value = 0;
    readElements(type, address, {&value, 1});
    return value;
}

void writeElement(DType type, std::byte* address, double value) {
    if (!isInteger(type) || (type == DType::UInt64 && value > 0)) {
        return machine::writeNumber(type, address, value);
    }
    std::int64_t bits = 0;
    machine::writeNumber(DType::Int64, &bits, value);
    std::memcpy(address, &bits, bytesOf(type));
}

std::byte poisonOf(DType type) {
    return isFloat(type) ? std::byte{0xff} : std::byte{0xa5};
}

bool isPoison(DType type, const std::byte* address) {
    const std::byte poison = poisonOf(type);
    return std::all_of(address, address + bytesOf(type), [&](std::byte byte) { return byte == poison; });
}

}  // namespace tilescope
