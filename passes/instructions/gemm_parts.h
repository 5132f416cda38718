#pragma once

// A Gemm statement taken apart, and the register layouts of the tensor cores.
//
// mma.sync and wgmma share one tiling. The role's warps form a grid, counted down its columns first. Tiles of 16 rows
// go round the grid's rows in turn, and each column of the grid owns one band of the accumulator's columns. With a
// multiple of four rows, four neighbouring warps hold the 64 rows of one wgmma. Warps beyond the grid repeat its work.

#include "core/ir/layout.h"
#include "core/ir/verify.h"

namespace tilescope {

constexpr int mmaRows = 16;
constexpr int mmaColumns = 8;
constexpr int wgmmaRows = 64;
constexpr int stepBytes = 32;  // of K, in one instruction of any generation
constexpr int registerBytes = 4;

/// A or B.
struct GemmOperand {
    Expr region;
    int outerDim = 0;  // of the buffer: M or N
    int kDim = 1;

    const Buffer& buffer() const { return region->buffer; }
    DType type() const { return region->buffer->type; }
    bool isKMajor() const { return kDim > outerDim; }
    bool inRegisters() const { return region->buffer->scope == Scope::Fragment; }
    std::int64_t stepLength() const { return stepBytes / bytesOf(type()); }
    Exprs indices(const Expr& outer, const Expr& k) const;
};

struct WarpGrid {
    int rows = 1;
    int columns = 1;

    int size() const { return rows * columns; }
    bool operator==(const WarpGrid&) const = default;
};

struct GemmParts {
    explicit GemmParts(const Stmt& gemm);

    /// The indices in C's buffer.
    Exprs accumulatorIndices(const Expr& row, const Expr& column) const;

    std::int64_t rowTiles() const { return shape.m / (mmaRows * warps.rows); }  // of one warp
    std::int64_t bandColumns() const { return shape.n / warps.columns; }
    std::int64_t steps() const { return shape.k / a.stepLength(); }

    GemmShape shape;
    GemmOperand a;
    GemmOperand b;
    Expr c;
    Expr clear;
    Expr barrier;    // may be null
    WarpGrid warps;  // once chosen
};

/// One register of a warp: 8 rows, each shared by four threads that hold `packed` neighbours.
std::vector<Digit> matrixDigits(int rowDim, int columnDim, std::int64_t packed);

// The shapes of these are the extents of the operands' regions.
Layout accumulatorLayout(const GemmParts& gemm, ThreadRange role);
Layout leftOperandLayout(const GemmOperand& a, WarpGrid warps, ThreadRange role);
Layout rightOperandLayout(const GemmOperand& b, WarpGrid warps, ThreadRange role);

/// Rows 0 to 127 are the lanes of tensor memory, and each further 128 rows take the next columns.
constexpr int tensorLanes = 128;
Layout tensorMemoryLayout(const Shape& shape);

/// Each thread holds its lane's rows, and the warpgroups share the columns in bands.
std::int64_t tensorTransferBands(std::int64_t columns, ThreadRange role);
Layout tensorTransferLayout(const Expr& fragmentRegion, ThreadRange role);

/// The columns of one wgmma or tcgen05.mma, when `columns` are to be covered by as few as possible.
std::int64_t instructionColumns(std::int64_t columns, std::int64_t granularity);

/// The columns of the wgmma that a gemm with its warps chosen uses.
std::int64_t wgmmaColumns(const GemmParts& gemm);

/// "wgmma m64n128k16, 2 by 1 warpgroups"
std::string describeTiling(const GemmParts& gemm, bool wgmma);

}  // namespace tilescope
