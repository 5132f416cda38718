#pragma once

#include "core/ir/module.h"

namespace tilescope {

/// Throws a CompileError at the first statement that breaks a rule of the IR: a name used outside its scope,
/// operands of the wrong kind, tile shapes that disagree, a tile operation inside a Parallel loop.
void verify(const Module& module);

/// The rules that one Call must keep wherever it stands. Front ends call this to report a mistake early.
void verifyCall(const Stmt& call);

struct GemmShape {
    std::int64_t m = 0;
    std::int64_t n = 0;
    std::int64_t k = 0;
};

/// A gemm's matrices are the last two dimensions of its regions whose extent is not 1, or else their last two.
std::array<int, 2> matrixDims(const Expr& region);
GemmShape gemmShape(const Stmt& gemm);

}  // namespace tilescope
