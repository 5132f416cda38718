#include "passes/instructions/gemm_parts.h"

#include <numeric>

#include "core/ir/diagnostic.h"
#include "core/ir/text.h"

namespace tilescope {
namespace {

constexpr std::int64_t maxInstructionColumns = 256;

GemmOperand operandOf(const Expr& region, bool kMajor) {
    const auto [rows, columns] = matrixDims(region);
    return kMajor ? GemmOperand{region, rows, columns} : GemmOperand{region, columns, rows};
}

Shape extentShape(const Expr& region) {
    return *asShape(extentsOf(region));
}

/// The accumulator and A: tiles of 16 rows, with `band` columns in each warp.
std::vector<Digit> rowTileDigits(const Shape& shape, int rowDim, int columnDim, std::int64_t packed, std::int64_t band,
                                 std::int64_t warpRows) {
    std::vector<Digit> digits = matrixDigits(rowDim, columnDim, packed);
    const std::int64_t roundRows = mmaRows * warpRows;
    digits.push_back({rowDim, 8, 2, Axis::Register, packed});
    digits.push_back({columnDim, 4 * packed, band / (4 * packed), Axis::Register, 2 * packed});
    digits.push_back({rowDim, mmaRows, warpRows, Axis::Thread, warpSize});
    digits.push_back({rowDim, roundRows, shape[rowDim] / roundRows, Axis::Register, band / 2});
    return digits;
}

/// The role's threads beyond the first `threads` hold copies.
Layout repeatedOver(ThreadRange role, std::int64_t threads, Shape shape, std::vector<Digit> digits) {
    digits.push_back({replicaDim, 1, role.size() / threads, Axis::Thread, threads});
    return {std::move(shape), std::move(digits), {}, role.begin};
}

}  // namespace

Exprs GemmOperand::indices(const Expr& outer, const Expr& k) const {
    Exprs result = cornerOf(region);
    result[outerDim] = result[outerDim] + outer;
    result[kDim] = result[kDim] + k;
    return result;
}

GemmParts::GemmParts(const Stmt& gemm)
    : shape(gemmShape(gemm)),
      a(operandOf(gemm->args[0], !gemm->attrs.flag("transpose_a"))),
      b(operandOf(gemm->args[1], gemm->attrs.flag("transpose_b"))),
      c(gemm->args[2]),
      clear(gemm->args[3]),
      barrier(gemm->args.size() > 4 ? gemm->args[4] : Expr()) {
    if (const Shape grid = gemm->attrs.list("warps"); !grid.empty()) {
        if (grid.size() != 2 || std::min(grid[0], grid[1]) < 1 ||
            std::max(grid[0], grid[1]) > maxThreadsPerBlock / warpSize || shape.m % (mmaRows * grid[0]) != 0 ||
            shape.n % (mmaColumns * grid[1]) != 0) {
            fail("shape", gemm->origin.span, "warps {} cannot share a gemm of {} rows and {} columns", toString(grid),
                 shape.m, shape.n);
        }
        warps = {static_cast<int>(grid[0]), static_cast<int>(grid[1])};
    }
}

Exprs GemmParts::accumulatorIndices(const Expr& row, const Expr& column) const {
    return operandOf(c, true).indices(row, column);
}

std::vector<Digit> matrixDigits(int rowDim, int columnDim, std::int64_t packed) {
    return {{columnDim, 1, packed, Axis::Register, 1},
            {columnDim, packed, 4, Axis::Thread, 1},
            {rowDim, 1, 8, Axis::Thread, 4}};
}

Layout accumulatorLayout(const GemmParts& gemm, ThreadRange role) {
    const auto [rowDim, columnDim] = matrixDims(gemm.c);
    const Shape shape = extentShape(gemm.c);
    std::vector<Digit> digits = rowTileDigits(shape, rowDim, columnDim, 2, gemm.bandColumns(), gemm.warps.rows);
    digits.push_back({columnDim, gemm.bandColumns(), gemm.warps.columns, Axis::Thread, warpSize * gemm.warps.rows});
    return repeatedOver(role, warpSize * gemm.warps.size(), shape, std::move(digits));
}

Layout leftOperandLayout(const GemmOperand& a, WarpGrid warps, ThreadRange role) {
    const Shape shape = extentShape(a.region);
    const std::int64_t packed = registerBytes / bytesOf(a.type());
    return repeatedOver(role, warpSize * warps.rows, shape,
                        rowTileDigits(shape, a.outerDim, a.kDim, packed, shape[a.kDim], warps.rows));
}

Layout rightOperandLayout(const GemmOperand& b, WarpGrid warps, ThreadRange role) {
    const Shape shape = extentShape(b.region);
    const std::int64_t packed = registerBytes / bytesOf(b.type());
    const std::int64_t band = shape[b.outerDim] / warps.columns;
    std::vector<Digit> digits = matrixDigits(b.outerDim, b.kDim, packed);
    digits.push_back({b.kDim, 4 * packed, shape[b.kDim] / (4 * packed), Axis::Register, packed});
    digits.push_back({b.outerDim, mmaColumns, band / mmaColumns, Axis::Register, shape[b.kDim] / 4});
    digits.push_back({b.outerDim, band, warps.columns, Axis::Thread, warpSize * warps.rows});
    digits.push_back({replicaDim, 1, warps.rows, Axis::Thread, warpSize});
    digits.push_back(
        {replicaDim, warps.rows, role.size() / warpSize / warps.size(), Axis::Thread, warpSize * warps.size()});
    return {shape, std::move(digits), {}, role.begin};
}

Layout tensorMemoryLayout(const Shape& shape) {
    const int columnDim = static_cast<int>(shape.size()) - 1;
    const int rowDim = columnDim - 1;
    std::vector<Digit> digits{{rowDim, 1, tensorLanes, Axis::Lane, 1},
                              {columnDim, 1, shape[columnDim], Axis::Column, 1}};
    std::int64_t stride = shape[columnDim];
    for (int dim = rowDim; dim >= 0; --dim) {
        const std::int64_t divisor = dim == rowDim ? tensorLanes : 1;
        digits.push_back({dim, divisor, shape[dim] / divisor, Axis::Column, stride});
        stride *= shape[dim] / divisor;
    }
    return {shape, std::move(digits)};
}

std::int64_t tensorTransferBands(std::int64_t columns, ThreadRange role) {
    return std::gcd<std::int64_t>(role.size() / warpgroupSize, columns);
}

Layout tensorTransferLayout(const Expr& fragmentRegion, ThreadRange role) {
    const auto [rowDim, columnDim] = matrixDims(fragmentRegion);
    const Shape shape = extentShape(fragmentRegion);
    const std::int64_t bands = tensorTransferBands(shape[columnDim], role);
    const std::int64_t band = shape[columnDim] / bands;
    return repeatedOver(role, warpgroupSize * bands, shape,
                        {{rowDim, 1, tensorLanes, Axis::Thread, 1},
                         {rowDim, tensorLanes, shape[rowDim] / tensorLanes, Axis::Register, band},
                         {columnDim, 1, band, Axis::Register, 1},
                         {columnDim, band, bands, Axis::Thread, warpgroupSize}});
}

std::int64_t instructionColumns(std::int64_t columns, std::int64_t granularity) {
    for (std::int64_t width = maxInstructionColumns; width > 0; width -= granularity) {
        if (columns % width == 0) {
            return width;
        }
    }
    return mmaColumns;
}

std::int64_t wgmmaColumns(const GemmParts& gemm) {
    return instructionColumns(gemm.bandColumns(), isInteger(gemm.a.type()) ? 2 * mmaColumns : mmaColumns);
}

std::string describeTiling(const GemmParts& gemm, bool wgmma) {
    if (wgmma) {
        return fmt::format("wgmma m64n{}k{}, {} by {} warpgroups", wgmmaColumns(gemm), gemm.a.stepLength(),
                           gemm.warps.rows * warpSize / warpgroupSize, gemm.warps.columns);
    }
    return fmt::format("mma.sync m16n8k{}, {} by {} warps", gemm.a.stepLength(), gemm.warps.rows, gemm.warps.columns);
}

}  // namespace tilescope
