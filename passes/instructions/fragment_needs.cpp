#include "passes/instructions/fragment_needs.h"

#include "core/ir/diagnostic.h"
#include "passes/instructions/gemm_parts.h"

namespace tilescope {

std::vector<FragmentNeed> fragmentNeeds(const Stmt& call, ThreadRange role) {
    const std::string instruction = call->attrs.text("instruction");
    if (isCall(call, Op::Copy) && instruction == "tcgen05") {
        const bool loads = call->args[0]->buffer->scope == Scope::Tensor;
        const std::size_t operand = loads ? 1 : 0;
        return {{operand, tensorTransferLayout(call->args[operand], role),
                 fmt::format("tcgen05.{} gives each thread one lane of tensor memory", loads ? "ld" : "st")}};
    }
    if (!isCall(call, Op::Gemm) || (instruction != "wgmma" && instruction != "mma")) {
        return {};
    }
    const GemmParts gemm(call);
    const std::string description = describeTiling(gemm, instruction == "wgmma");
    std::vector<FragmentNeed> needs{{2, accumulatorLayout(gemm, role), "accumulator of " + description}};
    if (gemm.a.inRegisters()) {
        needs.push_back({0, leftOperandLayout(gemm.a, gemm.warps, role), "operand A of " + description});
    }
    return needs;
}

}  // namespace tilescope
