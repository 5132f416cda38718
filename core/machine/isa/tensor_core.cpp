#include "core/machine/isa/tensor_core.h"

#include <memory>

#include "core/machine/isa/formats.h"
#include "core/machine/isa/matmul.h"
#include "core/machine/isa/support.h"

namespace tilescope::isa {
namespace {

constexpr int maxK = instructionDepthBytes;

template <typename Value>
struct DecodedOperands {
    std::array<Value, DenseOperands::maxM * maxK> a;
    std::array<Value, DenseOperands::maxN * maxK> b;
    std::array<Value, DenseOperands::maxN * maxK> untransposed;
    std::array<Value, DenseOperands::maxM * DenseOperands::maxN> accumulator;
};

template <typename Space>
Space& workSpace() {
    thread_local const auto space = std::make_unique_for_overwrite<Space>();
    return *space;
}

void decode(DType type, const std::byte* raw, float* values, std::size_t count) {
    decodeFloats(type, raw, values, count);
    if (type == DType::Float32) {
        truncateToTf32(values, count);
    }
}

void decode(DType type, const std::byte* raw, std::int32_t* values, std::size_t count) {
    decodeInts(type, raw, values, count);
}

void decode(DType /*type*/, const std::byte* raw, double* values, std::size_t count) {
    std::memcpy(values, raw, count * sizeof(double));
}

/// Both extents are multiples of 4, and blocks of that size become vector shuffles.
template <typename Value>
void transpose(const Value* __restrict source, Value* __restrict destination, int rows, int columns) {
    for (int row = 0; row < rows; row += 4) {
        for (int column = 0; column < columns; column += 4) {
#pragma GCC unroll 16
            for (int i = 0; i < 16; ++i) {
                destination[(column + i / 4) * rows + row + i % 4] = source[(row + i % 4) * columns + column + i / 4];
            }
        }
    }
}

template <typename Value>
void multiplyAs(const MmaForm& form, DenseOperands& operands, bool aIsMnMajor, bool bIsMnMajor) {
    auto& decoded = workSpace<DecodedOperands<Value>>();
    const auto decodeMatrix = [&](DType type, const std::byte* raw, bool transposed, int rows, int columns,
                                  Value* values) {
        decode(type, raw, transposed ? decoded.untransposed.data() : values, rows * columns);
        if (transposed) {
            transpose(decoded.untransposed.data(), values, columns, rows);
        }
    };
    decodeMatrix(form.a, operands.a.data(), aIsMnMajor, form.m, form.k, decoded.a.data());
    decodeMatrix(form.b, operands.b.data(), !bIsMnMajor, form.k, form.n, decoded.b.data());
    if constexpr (std::is_same_v<Value, float>) {
        if (form.accumulator == DType::Float16) {
            float* sums = decoded.accumulator.data();
            decodeFloats(DType::Float16, operands.accumulator.data(), sums, form.m * form.n);
            multiplyAdd(decoded.a.data(), decoded.b.data(), sums, form.m, form.n, form.k);
            encodeFloats(DType::Float16, sums, operands.accumulator.data(), form.m * form.n);
            return;
        }
    }
    auto* sums = reinterpret_cast<Value*>(operands.accumulator.data());
    multiplyAdd(decoded.a.data(), decoded.b.data(), sums, form.m, form.n, form.k);
}

/// Calls `visit(lane, register, word of the dense matrix)`. A lane holds runs of RunWords words. The four lanes of a
/// group hold adjacent runs; further registers go first to the rows eight below, and then along the row.
template <int RunWords, typename Visit>
void forEachWord(int rows, int rowWords, const Visit& visit) {
    int firstRegister = 0;
    for (int column = 0; column < rowWords; column += 4 * RunWords) {
        for (int row = 0; row < rows; row += 8, firstRegister += RunWords) {
            for (int group = 0; group < 8; ++group) {
#pragma GCC unroll 16
                for (int i = 0; i < 4 * RunWords; ++i) {
                    visit(group * 4 + i / RunWords, firstRegister + i % RunWords,
                          (row + group) * rowWords + column + i);
                }
            }
        }
    }
}

template <typename Visit>
void forEachWord(int runBytes, int rows, int rowBytes, const Visit& visit) {
    switch (runBytes) {
        case 4: return forEachWord<1>(rows, rowBytes / 4, visit);
        case 8: return forEachWord<2>(rows, rowBytes / 4, visit);
        default: return forEachWord<4>(rows, rowBytes / 4, visit);
    }
}

void gather(Registers registers, int runBytes, int rows, int rowBytes, std::byte* matrix) {
    forEachWord(runBytes, rows, rowBytes, [=](int lane, int index, std::size_t word) {
        const std::uint32_t value = registers.get(lane, index);
        std::memcpy(matrix + 4 * word, &value, sizeof value);
    });
}

}  // namespace

DenseOperands& denseOperands() {
    return workSpace<DenseOperands>();
}

void multiplyDense(const MmaForm& form, DenseOperands& operands, bool aIsMnMajor, bool bIsMnMajor) {
    switch (form.accumulator) {
        case DType::Int32: return multiplyAs<std::int32_t>(form, operands, aIsMnMajor, bIsMnMajor);
        case DType::Float64: return multiplyAs<double>(form, operands, aIsMnMajor, bIsMnMajor);
        default: return multiplyAs<float>(form, operands, aIsMnMajor, bIsMnMajor);
    }
}

bool areMmaTypes(const MmaForm& form) {
    using enum DType;
    const auto both = [&](DType type) { return form.a == type && form.b == type; };
    const bool halfOrFp8 = both(Float16) || (isFp8(form.a) && isFp8(form.b));
    switch (form.accumulator) {
        case Float16: return halfOrFp8;
        case Float32: return halfOrFp8 || both(BFloat16) || both(Float32);
        case Float64: return both(Float64);
        case Int32: return isByteInteger(form.a) && isByteInteger(form.b);
        default: return false;
    }
}

std::string describe(const MmaForm& form) {
    return fmt::format("m{}n{}k{} of {} and {} into {}", form.m, form.n, form.k, nameOf(form.a), nameOf(form.b),
                       nameOf(form.accumulator));
}

void gatherOperand(Registers registers, DType type, int rows, int k, std::byte* matrix) {
    gather(registers, std::max(4, bytesOf(type)), rows, k * bytesOf(type), matrix);
}

void gatherAccumulator(const MmaForm& form, Registers registers, std::byte* matrix) {
    const int bytes = bytesOf(form.accumulator);
    gather(registers, 2 * bytes, form.m, form.n * bytes, matrix);
}

void scatterAccumulator(const MmaForm& form, const std::byte* matrix, Registers registers) {
    const int bytes = bytesOf(form.accumulator);
    forEachWord(2 * bytes, form.m, form.n * bytes, [=](int lane, int index, std::size_t word) {
        std::uint32_t value = 0;
        std::memcpy(&value, matrix + 4 * word, sizeof value);
        registers.set(lane, index, value);
    });
}

}  // namespace tilescope::isa
