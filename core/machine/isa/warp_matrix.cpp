#include "core/machine/isa/warp_matrix.h"

#include "core/machine/isa/support.h"
#include "core/machine/isa/tensor_core.h"

namespace tilescope::isa {
namespace {

/// Eight rows of eight 16-bit elements. Lane l holds the pair from element 2 l on.
using Matrix8x8 = std::array<std::uint16_t, 64>;

Matrix8x8 transposeOf(const Matrix8x8& matrix) {
    Matrix8x8 result;
#pragma GCC unroll 64
    for (int i = 0; i < 64; ++i) {
        result[i] = matrix[i % 8 * 8 + i / 8];
    }
    return result;
}

void checkRows(SharedMemory shared, LaneAddresses rows, int matrices, const char* instruction) {
    if (matrices != 1 && matrices != 2 && matrices != 4) {
        illegal("{} moves 1, 2 or 4 matrices, not {}", instruction, matrices);
    }
    for (const std::uint32_t address : rows.first(8 * matrices)) {
        checkShared(shared, {address, chunkBytes}, chunkBytes, instruction);
    }
}

}  // namespace

void ldmatrix(SharedMemory shared, LaneAddresses rows, int matrices, bool transposed, Registers destination) {
    checkRows(shared, rows, matrices, "ldmatrix");
    for (int index = 0; index < matrices; ++index) {
        Matrix8x8 matrix;
        for (int row = 0; row < 8; ++row) {
            std::memcpy(&matrix[8 * row], &shared[rows[8 * index + row]], chunkBytes);
        }
        if (transposed) {
            matrix = transposeOf(matrix);
        }
        for (int lane = 0; lane < laneCount; ++lane) {
            destination.set(lane, index, matrix[2 * lane] | std::uint32_t{matrix[2 * lane + 1]} << 16);
        }
    }
}

void stmatrix(SharedMemory shared, LaneAddresses rows, int matrices, bool transposed, Registers source) {
    checkRows(shared, rows, matrices, "stmatrix");
    for (int index = 0; index < matrices; ++index) {
        Matrix8x8 matrix;
        for (int lane = 0; lane < laneCount; ++lane) {
            matrix[2 * lane] = source.get(lane, index);
            matrix[2 * lane + 1] = source.get(lane, index) >> 16;
        }
        if (transposed) {
            matrix = transposeOf(matrix);
        }
        for (int row = 0; row < 8; ++row) {
            std::memcpy(&shared[rows[8 * index + row]], &matrix[8 * row], chunkBytes);
        }
    }
}

bool isMmaSync(const MmaForm& form) {
    if (!areMmaTypes(form) || form.n != 8) {
        return false;
    }
    const int depthBytes = form.k * bytesOf(form.a);
    if (form.a == DType::Float64) {
        return form.m == 8 ? form.k == 4 : form.m == 16 && (form.k == 4 || form.k == 8 || form.k == 16);
    }
    if (form.m == 8) {
        return form.accumulator == DType::Int32 && depthBytes == 16;
    }
    return form.m == 16 && (depthBytes == 16 || depthBytes == 32);
}

void mmaSync(const MmaForm& form, Registers a, Registers b, Registers accumulator) {
    if (!isMmaSync(form)) {
        illegal("mma.sync has no {}", describe(form));
    }
    DenseOperands& operands = denseOperands();
    gatherOperand(a, form.a, form.m, form.k, operands.a.data());
    gatherOperand(b, form.b, form.n, form.k, operands.b.data());
    gatherAccumulator(form, accumulator, operands.accumulator.data());
    multiplyDense(form, operands, false, false);
    scatterAccumulator(form, operands.accumulator.data(), accumulator);
}

}  // namespace tilescope::isa
