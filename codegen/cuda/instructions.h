#pragma once

#include "codegen/cuda/helpers.h"

namespace tilescope::cuda {

/// For the instructions whose operand lists vary: ldmatrix, stmatrix, mma, wgmma, TMA copies, and tcgen05's mma,
/// load and store. Defines a function that performs the one that `call` needs, and returns its name. The function takes
/// the call's operands in their order.
std::string defineInstruction(const Stmt& call, Helpers& helpers);

/// The 32-bit registers that a region fills.
int registerCount(const Expr& region);

}  // namespace tilescope::cuda
