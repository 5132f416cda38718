#include "tests/cuda/programs.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "core/ir/text.h"
#include "core/machine/isa/formats.h"

namespace tilescope::conformance {
namespace {

constexpr int edgeCount = 32;

std::uint64_t bitsOfValue(DType type, double value) {
    if (type == DType::Float64) {
        return std::bit_cast<std::uint64_t>(value);
    }
    return isFloat(type) ? isa::encodeFloat(type, static_cast<float>(value)) : static_cast<std::int64_t>(value);
}

std::uint64_t edgeBits(DType type, int index) {
    if (!isFloat(type)) {
        const std::int64_t lowest = lowestValue(type)->intValue;
        const std::int64_t highest = highestValue(type)->intValue;
        // Those from 0x1010001 on are rounded wrongly to bfloat16 by way of float32.
        const std::array<std::int64_t, edgeCount> edges{
            0,     1,      -1,      2,          -2,        3,          -3,         7,
            -7,    8,      15,      16,         31,        32,         33,         63,
            64,    65,     127,     128,        255,       256,        257,        65519,
            65520, lowest, highest, lowest + 1, 0x1010001, -0x1010001, 0x40400001, 0x4040000000000001};
        return edges[index];
    }
    const double largest = largestFinite(type);
    const std::array<double, edgeCount - 2> edges{
        0,
        -0.0,
        1,
        -1,
        0.5,
        -0.5,
        1.5,
        2.5,
        -2.5,
        3,
        127.5,
        128,
        -129,
        255.5,
        256,
        448,
        464,
        65520,
        0x1p31,
        -0x1p31,
        0x1p32,
        0x1p63,
        0x1p64,
        largest,
        -largest,
        INFINITY,
        -INFINITY,
        NAN,
        1 + 0x1p-11 + 0x1p-40,  // a tie between two float16 only once it is rounded to float32
        1 + 0x1p-8 + 0x1p-40};
    const std::array<std::uint64_t, 2> subnormals{1, (std::uint64_t{1} << mantissaBits(type)) - 1};
    return index < std::ssize(edges) ? bitsOfValue(type, edges[index]) : subnormals[index - edges.size()];
}

/// Of every magnitude. Floats have few significant bits, so that many are ties in a narrower type.
std::uint64_t randomBits(DType type, std::mt19937_64& random) {
    const auto bits = static_cast<std::int64_t>(random());
    if (!isFloat(type)) {
        return bits >> (64 - bitsOf(type) + random() % bitsOf(type));
    }
    const auto significand = static_cast<double>(bits >> (63 - random() % 14));
    return bitsOfValue(type, std::ldexp(significand, static_cast<int>(random() % 28) - 20));
}

}  // namespace

std::vector<std::byte> makeInput(Inputs inputs, DType type, std::int64_t count, int position) {
    std::mt19937_64 random(position);
    std::vector<std::byte> bytes(count * bytesOf(type));
    for (int i = 0; i < count; ++i) {
        std::uint64_t bits = 0;
        if (inputs == Inputs::SmallIntegers) {
            bits = isFloat(type) ? bitsOfValue(type, static_cast<int>(random() % 7) - 3) : random();
        } else if (inputs == Inputs::Fractions) {
            bits = bitsOfValue(type, 0.125 + std::ldexp(static_cast<double>(random() % (15 << 21)), -24));
        } else if (position < 2 && i < edgeCount * edgeCount) {
            bits = edgeBits(type, position == 0 ? i % edgeCount : i / edgeCount);
        } else {
            bits = randomBits(type, random);
        }
        bits &= type == DType::Bool ? 1 : ~std::uint64_t{0};
        std::memcpy(&bytes[i * bytesOf(type)], &bits, bytesOf(type));
    }
    return bytes;
}

void Program::addTensor(std::string_view tensorName, DType type, const Shape& shape) {
    params += fmt::format("{} = tensor({}, {})\n", tensorName, nameOf(type), toString(shape));
}

void Program::addKernel(std::string_view kernelName, int blocks, int threads, int sharedBytes, std::string_view body) {
    kernels += fmt::format("\n@kernel(grid=({}, 1, 1), threads={}, shared_bytes={})\ndef {}(bx, by, bz, tid):\n",
                           blocks, threads, sharedBytes, kernelName);
    if (sharedBytes > 0) {
        kernels += fmt::format("    arena = shared(uint8, ({},), alignment=1024)\n", sharedBytes);
    }
    kernels += body;
}

Module Program::module() const {
    return parseModule(fmt::format("module(name=\"{}\", arch=\"{}\", next_pass=\"done\"{})\n{}{}", name,
                                   targetOf(arch).name, options, params, kernels),
                       name + ".tile");
}

}  // namespace tilescope::conformance
