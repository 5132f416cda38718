#pragma once

// Which gemms each generation of tensor cores can run.

#include "passes/instructions/gemm_parts.h"
#include "passes/instructions/shared_tiles.h"

namespace tilescope {

/// A new shared buffer that can stand in for `region`, which is somewhere else.
Buffer stagingBufferFor(const Expr& region, DType type, const std::string& name);

/// The gemm with a new shared buffer in place of each operand that is not in shared memory, but for an A in registers
/// if `keepA`.
Stmt withSharedOperands(const Stmt& gemm, bool keepA);

Obstacle mmaObstacle(const GemmParts& gemm, ThreadRange role, const Target& target);

/// The swizzles with which descriptors can describe the shared operands.
struct DescriptorFit {
    int swizzleA = 0;
    int swizzleB = 0;
    Obstacle obstacle;
};

/// For a gemm that mma.sync can run, with its warps chosen.
DescriptorFit fitWgmma(const GemmParts& gemm, ThreadRange role, const SwizzleChooser& swizzles,
                       const Analyzer& analyzer);

/// For a gemm into tensor memory, with both operands in shared memory.
DescriptorFit fitTcgen05(const GemmParts& gemm, const SwizzleChooser& swizzles, const Analyzer& analyzer);
std::int64_t tcgen05Columns(const GemmParts& gemm);

enum class DescriptorFormat : std::uint8_t { Wgmma, Tcgen05 };

/// The descriptor of the part of a shared operand that starts at (outer, k).
Expr descriptorOf(const GemmOperand& operand, const Expr& outer, const Expr& k, DescriptorFormat format);

}  // namespace tilescope
