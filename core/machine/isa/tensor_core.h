#pragma once

// What mma.sync, wgmma and tcgen05.mma share. Private to this folder.

#include <array>

#include "core/machine/isa/warp_matrix.h"

namespace tilescope::isa {

/// The k of a wgmma or tcgen05.mma, in bytes of its operands.
constexpr int instructionDepthBytes = 32;

/// The operands of one instruction as dense matrices of raw elements.
struct DenseOperands {
    static constexpr int maxM = 128;
    static constexpr int maxN = 256;

    alignas(32) std::array<std::byte, maxM * instructionDepthBytes> a;  // [m][k], or [k][m] if MN-major
    alignas(32) std::array<std::byte, maxN * instructionDepthBytes> b;  // [n][k], or [k][n] if MN-major
    alignas(32) std::array<std::byte, maxM * maxN * 4> accumulator;     // [m][n]
};

/// This host thread's work space. Warps run on small stacks.
DenseOperands& denseOperands();

/// accumulator += a * b, rounded once to the accumulator's type.
void multiplyDense(const MmaForm& form, DenseOperands& operands, bool aIsMnMajor, bool bIsMnMajor);

/// Whether tensor cores multiply these types into that accumulator.
bool areMmaTypes(const MmaForm& form);
std::string describe(const MmaForm& form);

// Between a warp's registers and dense matrices. Lane l holds parts of rows l / 4 and l / 4 + 8.

/// For A with `rows` = m, and for B with `rows` = n. The matrix is K-major.
void gatherOperand(Registers registers, DType type, int rows, int k, std::byte* matrix);
void gatherAccumulator(const MmaForm& form, Registers registers, std::byte* matrix);
void scatterAccumulator(const MmaForm& form, const std::byte* matrix, Registers registers);

}  // namespace tilescope::isa
