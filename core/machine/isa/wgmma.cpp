#include "core/machine/isa/wgmma.h"

#include "core/machine/isa/shared_operand.h"
#include "core/machine/isa/support.h"
#include "core/machine/isa/tensor_core.h"

namespace tilescope::isa {
namespace {

constexpr int rowsPerWarp = 16;

/// The form of one warp's share.
MmaForm checkedForm(const Wgmma& instruction) {
    const int n = instruction.n;
    MmaForm form{64,
                 n,
                 instructionDepthBytes / bytesOf(instruction.aType),
                 instruction.aType,
                 instruction.bType,
                 instruction.accumulatorType};
    const int step = form.accumulator == DType::Int32 && n > 32 ? 16 : 8;
    if (!areMmaTypes(form) || form.a == DType::Float64 || n < 8 || n > DenseOperands::maxN || n % step != 0) {
        illegal("wgmma has no {}", describe(form));
    }
    if ((instruction.transposeA || instruction.transposeB) && bytesOf(form.a) != 2) {
        illegal("wgmma transposes only 16-bit operands, not {}", nameOf(form.a));
    }
    if (instruction.transposeA && std::holds_alternative<Registers>(instruction.a)) {
        illegal("wgmma cannot transpose an operand in registers");
    }
    form.m = rowsPerWarp;
    return form;
}

SharedOperand operandAt(std::uint64_t descriptor, DType type, bool transposed, int firstRow, int rows) {
    constexpr std::array swizzleBytes{0, 128, 64, 32};
    if (bitField(descriptor, 46, 3) != 0 || bitField(descriptor, 52, 10) != 0) {
        illegal("the wgmma descriptor {:#018x} has reserved bits set", descriptor);
    }
    return {"wgmma", descriptor, swizzleBytes[bitField(descriptor, 62, 2)], type, transposed, firstRow, rows};
}

SharedOperand operandA(const Wgmma& instruction, int warp) {
    return operandAt(std::get<std::uint64_t>(instruction.a), instruction.aType, instruction.transposeA,
                     warp * rowsPerWarp, rowsPerWarp);
}

SharedOperand operandB(const Wgmma& instruction) {
    return operandAt(instruction.b, instruction.bType, instruction.transposeB, 0, instruction.n);
}

}  // namespace

void wgmma(const Wgmma& instruction, int warp, SharedMemory shared, Registers accumulator) {
    const MmaForm form = checkedForm(instruction);
    DenseOperands& operands = denseOperands();
    if (const auto* registers = std::get_if<Registers>(&instruction.a)) {
        gatherOperand(*registers, form.a, form.m, form.k, operands.a.data());
    } else {
        gatherShared(operandA(instruction, warp), shared, operands.a.data());
    }
    gatherShared(operandB(instruction), shared, operands.b.data());
    if (instruction.accumulate) {
        gatherAccumulator(form, accumulator, operands.accumulator.data());
    } else {
        std::memset(operands.accumulator.data(), 0, form.m * form.n * bytesOf(form.accumulator));
    }
    multiplyDense(form, operands, instruction.transposeA, instruction.transposeB);
    scatterAccumulator(form, operands.accumulator.data(), accumulator);
}

std::vector<SharedRange> sharedFootprint(const Wgmma& instruction, int warp, SharedMemory shared) {
    checkedForm(instruction);
    if (std::holds_alternative<Registers>(instruction.a)) {
        return footprintOf(std::array{operandB(instruction)}, shared);
    }
    return footprintOf(std::array{operandA(instruction, warp), operandB(instruction)}, shared);
}

}  // namespace tilescope::isa
