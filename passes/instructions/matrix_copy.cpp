#include "passes/instructions/matrix_copy.h"

#include <algorithm>

#include "core/layout/algebra.h"
#include "core/layout/inverse.h"
#include "passes/common/building.h"
#include "passes/instructions/gemm_parts.h"
#include "passes/instructions/shared_tiles.h"

namespace tilescope {
namespace {

constexpr int matrixRows = 8;

std::int64_t packedOf(const RegisterCopy& copy) {
    return registerBytes / bytesOf(copy.shared->buffer->type);
}

std::vector<int> boxDims(const RegisterCopy& copy) {
    std::vector<int> dims;
    for (int dim = 0; dim < std::ssize(copy.extents); ++dim) {
        if (copy.extents[dim] != 1) {
            dims.push_back(dim);
        }
    }
    return dims;
}

/// Whether `part` is a digit of the layout, or part of a larger one.
bool hasDigit(const Layout& layout, const Digit& part) {
    return part.radix == 1 || std::ranges::any_of(layout.digits(), [&](const Digit& digit) {
               return digit.dim == part.dim && digit.axis == part.axis && part.divisor % digit.divisor == 0 &&
                      digit.stride * (part.divisor / digit.divisor) == part.stride &&
                      digit.divisor * digit.radix % (part.divisor * part.radix) == 0;
           });
}

/// No padding and no unused register, and whole warps wherever the lanes of a matrix do not matter.
bool isRegular(const Layout& layout) {
    std::int64_t elements = 1;
    std::int64_t registers = 1;
    for (const Digit& digit : layout.digits()) {
        const bool inRegisters = digit.axis == Axis::Register;
        if (inRegisters ? digit.dim == replicaDim : digit.stride > warpSize && digit.stride % warpSize != 0) {
            return false;
        }
        elements *= digit.dim == replicaDim ? 1 : digit.radix;
        registers *= inRegisters ? digit.radix : 1;
    }
    return elements == product(layout.shape()) && registers == layout.extent(Axis::Register) &&
           layout.firstThread() % warpSize == 0;
}

/// If every group of `count` registers holds the same pattern: the aligned box that one group lies in.
std::optional<Shape> footprintOf(const Layout& layout, std::int64_t count, Shape matrix) {
    if (layout.extent(Axis::Register) % count != 0) {
        return std::nullopt;
    }
    for (const Digit& digit : digitsOn(layout, Axis::Register)) {
        if (digit.stride >= count) {
            break;
        }
        const std::int64_t values = std::min(digit.radix, count / digit.stride);
        if (count % digit.stride != 0 || digit.radix % values != 0) {
            return std::nullopt;
        }
        matrix[digit.dim] = std::max(matrix[digit.dim], digit.divisor * values);
    }
    return matrix;
}

/// No instruction may straddle the edge of the box.
bool boxIsMadeOf(const RegisterCopy& copy, const Shape& footprint, const Analyzer& analyzer) {
    for (std::size_t dim = 0; dim < footprint.size(); ++dim) {
        if (copy.extents[dim] % footprint[dim] != 0 || !analyzer.isMultipleOf(copy.corner[dim], footprint[dim])) {
            return false;
        }
    }
    return true;
}

Exprs sharedIndices(const RegisterCopy& copy, const Exprs& index, const Analyzer& analyzer) {
    Exprs offsets;
    for (const int dim : boxDims(copy)) {
        offsets.push_back(index[dim] - copy.corner[dim]);
    }
    Exprs indices = indicesAt(copy.shared, offsets);
    for (Expr& part : indices) {
        part = analyzer.simplify(part);
    }
    return indices;
}

Exprs plus(Exprs a, const Exprs& b) {
    for (std::size_t dim = 0; dim < a.size(); ++dim) {
        a[dim] = a[dim] + b[dim];
    }
    return a;
}

/// Names the part of an index that depends on the thread.
Exprs nameIndex(const RegisterCopy& copy, Exprs index, const Analyzer& analyzer, Block& out) {
    const int last = boxDims(copy).back();
    for (int dim = 0; dim < std::ssize(index); ++dim) {
        const std::string name = copy.shared->buffer->name + (dim == last ? "_col" : "_row");
        index[dim] = named(copy.origin, name, analyzer.simplify(index[dim]), out);
    }
    return index;
}

Exprs registerOffset(const Layout& layout, const Expr& reg) {
    return heldElement(layout, layout.firstThread(), reg).index;
}

/// The layout of the box alone, if all threads hold the same part of it wherever it starts.
std::optional<Layout> layoutOfBox(const RegisterCopy& copy, const Analyzer& analyzer) {
    const Shape& shape = copy.layout.shape();
    for (const Digit& digit : digitsOn(copy.layout, Axis::Thread)) {
        if (digit.dim != replicaDim && copy.extents[digit.dim] % (digit.divisor * digit.radix) != 0) {
            return std::nullopt;
        }
    }
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
        if (shape[dim] % copy.extents[dim] != 0 || !analyzer.isMultipleOf(copy.corner[dim], copy.extents[dim])) {
            return std::nullopt;
        }
    }
    const std::optional<Layout> box = slice(copy.layout, Shape(shape.size(), 0), copy.extents);
    return box ? std::optional(compactRegisters(*box)) : std::nullopt;
}

Expr insideBox(const RegisterCopy& copy, const Exprs& index) {
    Expr inside = boolImm(true);
    for (std::size_t dim = 0; dim < index.size(); ++dim) {
        if (copy.extents[dim] != copy.layout.shape()[dim]) {
            inside = both(inside,
                          both(ge(index[dim], copy.corner[dim]), lt(index[dim], copy.corner[dim] + copy.extents[dim])));
        }
    }
    return inside;
}

/// One instruction, between `row` in shared memory and `count` registers from `first` on.
Block moveMatrices(const RegisterCopy& copy, bool transposed, const Expr& row, const Buffer& registers,
                   const Expr& first, std::int64_t count) {
    const Origin& origin = copy.origin;
    const auto instruction = [&](const Expr& held) {
        const Attrs attrs = Attrs().withFlag("transposed", transposed);
        return copy.loads ? makeCall(origin, Op::Ldmatrix, {row, held}, attrs)
                          : makeCall(origin, Op::Stmatrix, {held, row}, attrs);
    };
    if (registers->type == row->buffer->type) {
        return {instruction(elementRegion(registers, {first}, count))};
    }
    const Buffer packed = makeBuffer("packed", row->buffer->type, Scope::Local, {count}, origin.span);
    const Var i = makeVar("i");
    const Stmt store = copy.loads ? makeStore(origin, registers, {first + i}, load(packed, {i}))
                                  : makeStore(origin, packed, {i}, load(registers, {first + i}));
    const Stmt convert = makeFor(origin, i, count, {store}, LoopKind::Unrolled);
    const Stmt move = instruction(wholeRegion(packed));
    return {makeAlloc(origin, packed), copy.loads ? move : convert, copy.loads ? convert : move};
}

}  // namespace

std::optional<MatrixPattern> matrixPatternOf(const RegisterCopy& copy, const Kernel& kernel, const Analyzer& analyzer) {
    const std::vector<int> dims = boxDims(copy);
    const std::int64_t packed = packedOf(copy);
    if (dims.size() < 2 || packed == 0 || !isRegular(copy.layout) || isShiftedView(copy.shared->buffer, kernel) ||
        !hasRunsOf(copy.shared, tileDims(copy.shared).back(), chunkBytes, analyzer)) {
        return std::nullopt;
    }
    const int rowDim = dims[dims.size() - 2];
    for (const bool transposed : {false, true}) {
        const int packedDim = transposed ? rowDim : dims.back();
        const int quadDim = transposed ? dims.back() : rowDim;
        const auto present = [&](const Digit& digit) { return hasDigit(copy.layout, digit); };
        if ((transposed && packed != 2) || !std::ranges::all_of(matrixDigits(quadDim, packedDim, packed), present)) {
            continue;
        }
        Shape matrix(copy.extents.size(), 1);
        matrix[quadDim] = matrixRows;
        matrix[packedDim] = 4 * packed;
        for (const int matrices : {4, 2, 1}) {
            const std::optional<Shape> footprint = footprintOf(copy.layout, matrices * packed, matrix);
            if (footprint && boxIsMadeOf(copy, *footprint, analyzer)) {
                return MatrixPattern{rowDim, transposed, matrices};
            }
        }
    }
    return std::nullopt;
}

Block copyMatrices(const RegisterCopy& copy, const MatrixPattern& pattern, const Buffer& registers, const Var& thread,
                   Analyzer& analyzer) {
    const Layout& layout = copy.layout;
    const std::int64_t packed = packedOf(copy);
    const std::int64_t count = pattern.matrices * packed;
    // Where only some warps hold the box, each goes over all its registers and skips what lies outside.
    const std::optional<Layout> box = layoutOfBox(copy, analyzer);
    const std::int64_t instructions = box.value_or(layout).extent(Axis::Register) / count;
    const HeldElement warp = heldElement(layout, thread / warpSize * warpSize, 0);

    // Lane l gives the address of row l % 8 of matrix l / 8.
    Exprs lane = plus(warp.index, registerOffset(layout, thread / matrixRows % pattern.matrices * packed));
    lane[pattern.rowDim] = lane[pattern.rowDim] + thread % matrixRows;
    Block block;
    lane = nameIndex(copy, lane, analyzer, block);

    const auto instruction = [&](const Expr& tile) {
        if (instructions > 1) {
            analyzer.bindLoop(tile, instructions);
        }
        const Exprs offset =
            box ? plus(copy.corner, registerOffset(*box, tile * count)) : registerOffset(layout, tile * count);
        const Exprs indices = sharedIndices(copy, plus(lane, offset), analyzer);
        Exprs extents(indices.size(), 1);
        extents[tileDims(copy.shared).back()] = 4 * packed;
        const Expr row = region(copy.shared->buffer, indices, extents);
        const bool walksAll = instructions * count == layout.extent(Axis::Register);
        const Expr first = walksAll ? tile * count : analyzer.simplify(layout.coordinateExpr(Axis::Register, offset));
        return guardedBy(copy.origin,
                         box ? boolImm(true) : analyzer.simplify(insideBox(copy, plus(warp.index, offset))),
                         moveMatrices(copy, pattern.transposed, row, registers, first, count));
    };
    append(block, unrolled(copy.origin, "part", instructions, instruction, Attrs().withFlag("independent")));
    const Expr takesPart = copy.loads ? warp.valid : both(warp.valid, eq(warp.replica, 0));
    return guardedBy(copy.origin, analyzer.canProve(takesPart) ? boolImm(true) : analyzer.simplify(takesPart),
                     std::move(block));
}

Block loadElements(const RegisterCopy& copy, const Buffer& registers, const Var& thread, Analyzer& analyzer) {
    Block block;
    const Exprs own = nameIndex(copy, heldElement(copy.layout, thread, 0).index, analyzer, block);
    const Var reg = makeVar("i");
    const std::int64_t count = copy.layout.extent(Axis::Register);
    analyzer.bindLoop(reg, count);
    const Expr element =
        load(copy.shared->buffer, sharedIndices(copy, plus(own, registerOffset(copy.layout, reg)), analyzer));
    block.push_back(
        makeFor(copy.origin, reg, count, {makeStore(copy.origin, registers, {reg}, element)}, LoopKind::Unrolled));
    return block;
}

}  // namespace tilescope
