#include "passes/instructions/gemm_rules.h"

#include "core/ir/diagnostic.h"

namespace tilescope {
namespace {

constexpr int tcgen05Granularity = 16;

Obstacle typeObstacle(const GemmParts& gemm) {
    const DType a = gemm.a.type();
    const DType b = gemm.b.type();
    const DType c = gemm.c->buffer->type;
    const bool halfFamily = (a == DType::Float16 && b == a) || (isFp8(a) && isFp8(b));
    const bool floatFamily = a == b && (a == DType::BFloat16 || a == DType::Float32);
    if ((halfFamily && c == DType::Float16) || ((halfFamily || floatFamily) && c == DType::Float32) ||
        (isByteInteger(a) && isByteInteger(b) && c == DType::Int32)) {
        return "";
    }
    return fmt::format("tensor cores do not multiply {} by {} into {}", nameOf(a), nameOf(b), nameOf(c));
}

Obstacle shapeObstacle(const GemmParts& gemm, std::int64_t rows, std::int64_t columns) {
    const auto [m, n, k] = gemm.shape;
    if (m % rows == 0 && n % columns == 0 && k % gemm.a.stepLength() == 0) {
        return "";
    }
    return fmt::format("the tile, {}x{}x{}, is not a multiple of {}x{}x{}", m, n, k, rows, columns,
                       gemm.a.stepLength());
}

/// One instruction reads `span` of the operand's M or N.
Obstacle descriptorObstacle(const GemmOperand& operand, std::int64_t span, const Analyzer& analyzer) {
    const Buffer& buffer = operand.buffer();
    const int swizzleBytes = hardwareSwizzleOf(buffer).value_or(0);
    const Layout layout = placementOf(buffer);
    const int rowDim = std::min(operand.outerDim, operand.kDim);
    const int columnDim = std::max(operand.outerDim, operand.kDim);
    const Run rows = runOf(layout, rowDim);
    const Run columns = runOf(layout, columnDim);
    const std::int64_t panel = swizzleBytes / bytesOf(buffer->type);
    if (columns.stride != 1 || columns.length != panel || !columns.regular || rows.stride != panel ||
        rows.nextStride != 0) {
        return fmt::format("{} cannot be laid out in the swizzled panels that a descriptor needs", buffer->name);
    }

    // A descriptor may start inside a panel only by whole steps of K.
    Exprs corner = cornerOf(operand.region);
    const std::int64_t columnUnit = operand.isKMajor() ? operand.stepLength() : panel;
    const bool columnsFit =
        analyzer.isMultipleOf(corner[columnDim], columnUnit) && (operand.isKMajor() || span % panel == 0);
    corner[columnDim] = 0;
    Shape steps(corner.size(), 0);
    steps[columnDim] = columns.nextStride == 0 ? 0 : panel;
    if (!columnsFit ||
        !isAligned(region(buffer, corner, extentsOf(operand.region)), steps, swizzleRows * swizzleBytes, analyzer)) {
        return fmt::format("the part of {} that one instruction reads is not aligned to its swizzle", buffer->name);
    }
    return "";
}

DescriptorFit fitDescriptors(const GemmParts& gemm, std::int64_t rows, std::int64_t columns,
                             const SwizzleChooser& swizzles, const Analyzer& analyzer) {
    const auto fit = [&](const GemmOperand& operand, std::int64_t span) {
        return swizzles.fit(operand.region, [&](const Expr& placed) {
            return descriptorObstacle({placed, operand.outerDim, operand.kDim}, span, analyzer);
        });
    };
    const SwizzleChooser::Fit a = gemm.a.inRegisters() ? SwizzleChooser::Fit{} : fit(gemm.a, rows);
    const SwizzleChooser::Fit b = fit(gemm.b, columns);
    return {a.swizzleBytes, b.swizzleBytes, a.obstacle.empty() ? b.obstacle : a.obstacle};
}

Obstacle transposeObstacle(const GemmParts& gemm, std::string_view instruction) {
    if (gemm.a.isKMajor() && gemm.b.isKMajor()) {
        return "";
    }
    return fmt::format("{} takes {} only with K as the last dimension, which {} does not have", instruction,
                       nameOf(gemm.a.type()), (gemm.a.isKMajor() ? gemm.b : gemm.a).buffer()->name);
}

}  // namespace

Buffer stagingBufferFor(const Expr& region, DType type, const std::string& name) {
    const Exprs extents = extentsOf(region);
    const auto [rows, columns] = matrixDims(region);
    return makeBuffer(name, type, Scope::Shared, *asShape({extents[rows], extents[columns]}), region->buffer->span);
}

Stmt withSharedOperands(const Stmt& gemm, bool keepA) {
    Exprs args = gemm->args;
    for (const int operand : {0, 1}) {
        const Buffer buffer = args[operand]->buffer;
        const bool staysInRegisters =
            operand == 0 && keepA && buffer->scope == Scope::Fragment && !gemm->attrs.flag("transpose_a");
        const bool isOverwritten = storageOf(buffer) == storageOf(args[2]->buffer);
        if (isOverwritten || (buffer->scope != Scope::Shared && !staysInRegisters)) {
            args[operand] = wholeRegion(stagingBufferFor(args[operand], buffer->type, buffer->name + "_staged"));
        }
    }
    return withArgs(gemm, std::move(args));
}

Obstacle mmaObstacle(const GemmParts& gemm, ThreadRange role, const Target& target) {
    if (gemm.c->buffer->scope != Scope::Fragment) {
        return fmt::format("the accumulator {} is not a fragment", gemm.c->buffer->name);
    }
    if (role.begin % warpSize != 0 || role.size() % warpSize != 0) {
        return fmt::format("threads {} to {} are not whole warps", role.begin, role.end - 1);
    }
    if (isFp8(gemm.a.type()) && !target.hasFp8) {
        return fmt::format("{} has no FP8 tensor cores", target.name);
    }
    const Obstacle types = typeObstacle(gemm);
    return types.empty() ? shapeObstacle(gemm, mmaRows, mmaColumns) : types;
}

DescriptorFit fitWgmma(const GemmParts& gemm, ThreadRange role, const SwizzleChooser& swizzles,
                       const Analyzer& analyzer) {
    if (role.begin % warpgroupSize != 0 || role.size() % warpgroupSize != 0) {
        return {.obstacle = fmt::format("wgmma needs whole warpgroups, and threads {} to {} are not", role.begin,
                                        role.end - 1)};
    }
    if (gemm.shape.m % wgmmaRows != 0) {
        return {.obstacle = fmt::format("wgmma needs a multiple of 64 rows, and M is {}", gemm.shape.m)};
    }
    if (gemm.warps.rows * warpSize % warpgroupSize != 0) {
        return {.obstacle = "wgmma needs a multiple of four warps along M"};
    }
    if (Obstacle transposed = transposeObstacle(gemm, "wgmma"); !transposed.empty() && bytesOf(gemm.a.type()) != 2) {
        return {.obstacle = std::move(transposed)};
    }
    return fitDescriptors(gemm, wgmmaRows, wgmmaColumns(gemm), swizzles, analyzer);
}

std::int64_t tcgen05Columns(const GemmParts& gemm) {
    return instructionColumns(gemm.shape.n, tcgen05Granularity);
}

DescriptorFit fitTcgen05(const GemmParts& gemm, const SwizzleChooser& swizzles, const Analyzer& analyzer) {
    const bool wide = gemm.a.type() == DType::Float32;
    for (const Obstacle& obstacle : {typeObstacle(gemm), shapeObstacle(gemm, tensorLanes, tcgen05Granularity),
                                     wide ? transposeObstacle(gemm, "tcgen05") : ""}) {
        if (!obstacle.empty()) {
            return {.obstacle = obstacle};
        }
    }
    return fitDescriptors(gemm, tensorLanes, tcgen05Columns(gemm), swizzles, analyzer);
}

Expr descriptorOf(const GemmOperand& operand, const Expr& outer, const Expr& k, DescriptorFormat format) {
    const Buffer& buffer = operand.buffer();
    const int swizzleBytes = hardwareSwizzleOf(buffer).value_or(0);
    ensure(swizzleBytes != 0, "an operand that is read through a descriptor is swizzled");

    // The stride offset leads to the next 8 rows. The leading offset leads to the next panel, which a K-major
    // instruction never reaches.
    const std::int64_t panelStride = runOf(*buffer->layout, operand.outerDim).nextStride * bytesOf(buffer->type);
    const std::int64_t leadingBytes = operand.isKMajor() || panelStride == 0 ? chunkBytes : panelStride;

    // Both formats name the swizzle alike in bits 62 and 63. tcgen05 also wants its version, 1, in bit 46.
    const int swizzleCode = swizzleBytes == 128 ? 1 : swizzleBytes == 64 ? 2 : 3;
    const int mode = swizzleCode << 16 | (format == DescriptorFormat::Tcgen05 ? 1 : 0);
    return intrinsic(ExprKind::MatrixDescriptor,
                     {load(buffer, operand.indices(outer, k)), leadingBytes, swizzleRows * swizzleBytes, mode});
}

}  // namespace tilescope
