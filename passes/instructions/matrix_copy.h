#pragma once

// ldmatrix and stmatrix move 8 rows of 16 bytes to or from one register of a warp, up to four times at once.
// They suit any layout that is built from that pattern, as those of the tensor cores are.

#include "core/arith/analyzer.h"
#include "core/ir/layout.h"

namespace tilescope {

/// A copy between shared memory and a box of a tile that is held in registers.
struct RegisterCopy {
    Origin origin;
    Expr shared;  // a region
    bool loads = true;
    Layout layout;  // of the whole tile
    Exprs corner;   // of the box
    Shape extents;
};

struct MatrixPattern {
    int rowDim = 0;  // of the layout: the eight addresses of one matrix run along it
    bool transposed = false;
    int matrices = 4;
};

/// How ldmatrix or stmatrix can make the copy, if they can.
std::optional<MatrixPattern> matrixPatternOf(const RegisterCopy& copy, const Kernel& kernel, const Analyzer& analyzer);

/// The instructions. They convert where `registers` has another type than shared memory.
Block copyMatrices(const RegisterCopy& copy, const MatrixPattern& pattern, const Buffer& registers, const Var& thread,
                   Analyzer& analyzer);

/// Loads a whole tile element by element, for what ldmatrix cannot do.
Block loadElements(const RegisterCopy& copy, const Buffer& registers, const Var& thread, Analyzer& analyzer);

}  // namespace tilescope
