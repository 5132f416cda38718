#include "passes/instructions/tma_rules.h"

#include <algorithm>
#include <numeric>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/text.h"
#include "core/target/multiprocessor.h"

namespace tilescope {
namespace {

constexpr std::int64_t maxBoxExtent = 256;
constexpr std::size_t maxRank = 5;
constexpr std::int64_t boxAlignment = wavefrontBytes;

std::int64_t largestBoxExtent(std::int64_t extent, std::int64_t unit) {
    for (std::int64_t size = maxBoxExtent; size > unit; size -= unit) {
        if (extent % size == 0) {
            return size;
        }
    }
    return std::gcd(extent, unit);
}

bool canReduce(const std::string& kind, DType type) {
    const bool half = type == DType::Float16 || type == DType::BFloat16;
    const bool word = type == DType::Int32 || type == DType::UInt32;
    return half || word || (kind == "add" && type == DType::Float32);
}

bool fitsCoordinate(const Expr& extent) {
    return asInt(extent) ? *asInt(extent) <= std::numeric_limits<std::int32_t>::max() : bitsOf(extent->type) <= 32;
}

/// A tensor map is built before the launch, from the call's arguments alone.
bool knownAtLaunch(const Exprs& exprs, const Module& module) {
    const auto needsKernel = [&](const Expr& part) {
        return part->kind == ExprKind::Variable &&
               std::ranges::find(module.params, part, &Param::var) == module.params.end();
    };
    return std::ranges::all_of(exprs, [&](const Expr& expr) { return isPure(expr) && !anyExpr(expr, needsKernel); });
}

/// Adds what the `assume`s in `block` promise, but for those in a branch.
void learnPromises(const Block& block, Analyzer& analyzer) {
    for (const Stmt& stmt : block) {
        if (stmt->kind == StmtKind::Let) {
            analyzer.bindValue(stmt->vars[0], stmt->args[0]);
        } else if (isCall(stmt, Op::Assume)) {
            analyzer.assume(stmt->args[0]);
        } else if (stmt->kind != StmtKind::If || roleOf(stmt)) {
            learnPromises(stmt->body, analyzer);
            learnPromises(stmt->orElse, analyzer);
        }
    }
}

Obstacle strideObstacle(const Buffer& tensor, std::int64_t bytes, const Analyzer& analyzer) {
    const Exprs strides = stridesOf(tensor);
    for (std::size_t dim = 0; dim + 1 < strides.size(); ++dim) {
        if (!analyzer.isMultipleOf(strides[dim], bytes / bytesOf(tensor->type))) {
            return fmt::format("the stride {} of {} is not known to be a multiple of {} bytes", toString(strides[dim]),
                               tensor->name, bytes);
        }
    }
    return "";
}

/// The map is built whichever branches the kernel then takes, so their conditions say nothing of its strides.
Obstacle launchObstacle(const Buffer& tensor, const Module& module, const Kernel& kernel) {
    if (!knownAtLaunch(tensor->shape, module) || !knownAtLaunch(stridesOf(tensor), module)) {
        return fmt::format("the shape of {} is not known at launch", tensor->name);
    }
    Analyzer atLaunch(module, kernel);
    if (!strideObstacle(tensor, chunkBytes, atLaunch).empty()) {
        learnPromises(kernel.body, atLaunch);
    }
    return strideObstacle(tensor, chunkBytes, atLaunch);
}

/// Whether two regions of one buffer lie side by side in a dimension that no loop moves them along.
bool areApart(const Expr& a, const Expr& b, const Kernel& kernel, const Analyzer& atFirst) {
    const Analyzer analyzer = atFirst.withoutAssumptions();  // the second may be reached under other conditions
    for (std::size_t dim = 0; a->buffer == b->buffer && dim < a->buffer->shape.size(); ++dim) {
        const Expr first = analyzer.expandLets(cornerOf(a)[dim]);
        const Expr second = cornerOf(b)[dim];
        const auto moves = [&](const Stmt& stmt) {
            return std::ranges::any_of(stmt->vars, [&](const Var& var) { return usesVar(first, var); });
        };
        if (isPure(first) && !anyStmt(kernel.body, moves) &&
            (analyzer.canProve(le(first + extentsOf(a)[dim], second)) ||
             analyzer.canProve(le(second + extentsOf(b)[dim], first)))) {
            return true;
        }
    }
    return false;
}

/// Nothing orders TMA's accesses to global memory after the writes of threads.
Obstacle orderingObstacle(const Stmt& copy, const Expr& global, const Kernel& kernel, const Analyzer& analyzer) {
    const Buffer tensor = storageOf(global->buffer);
    if (!writes(kernel.body, tensor)) {
        return "";
    }
    for (const Access& access : accessesIn(kernel.body)) {
        if (!access.writes || storageOf(access.buffer()) != tensor || access.place == global) {
            continue;
        }
        const std::string kind = access.stmt->attrs.text(isCall(access.stmt, Op::Atomic) ? "kind" : "atomic");
        const bool commutes = !kind.empty() && kind == copy->attrs.text("atomic");
        if (!commutes && (global == copy->args[0] || !areApart(global, access.place, kernel, analyzer))) {
            return fmt::format("the kernel also writes {} at line {}", tensor->name, access.stmt->origin.span.line);
        }
    }
    return "";
}

/// Nor does anything order the threads' reads after a TMA store, which only one of them waits for.
Obstacle laterReadObstacle(const Expr& stored, const Kernel& kernel, const Analyzer& analyzer) {
    const auto holder = std::ranges::find_if(kernel.body, [&](const Stmt& stmt) {
        return anyExpr(Block{stmt}, [&](const Expr& expr) { return expr == stored; });
    });
    const Buffer tensor = storageOf(stored->buffer);
    for (const Access& access : accessesIn({holder, kernel.body.end()})) {
        if (!access.writes && storageOf(access.buffer()) == tensor &&
            !areApart(stored, access.place, kernel, analyzer)) {
            return fmt::format("line {} may read {} afterwards", access.stmt->origin.span.line, tensor->name);
        }
    }
    return "";
}

Obstacle storeObstacle(const Stmt& copy, const Expr& global, const Analyzer& analyzer) {
    const Buffer& tensor = global->buffer;
    const std::string atomic = copy->attrs.text("atomic");
    if (!atomic.empty() && !canReduce(atomic, tensor->type)) {
        return fmt::format("TMA has no atomic {} of {}", atomic, nameOf(tensor->type));
    }
    if (!analyzer.isMultipleOf(tensor->shape.back(), chunkBytes / bytesOf(tensor->type))) {
        return fmt::format("the rows of {} may end inside 16 bytes", tensor->name);
    }
    return "";
}

}  // namespace

std::optional<Transfer> Transfer::of(const Stmt& copy) {
    const Expr& source = copy->args[0];
    const Expr& destination = copy->args[1];
    if (source->buffer->scope == Scope::Global && destination->buffer->scope == Scope::Shared) {
        return Transfer{source, destination, true};
    }
    if (source->buffer->scope == Scope::Shared && destination->buffer->scope == Scope::Global) {
        return Transfer{destination, source, false};
    }
    return std::nullopt;
}

Transfer Transfer::forTma(const Stmt& copy) {
    const std::optional<Transfer> transfer = of(copy);
    if (!transfer) {
        fail("unsupported", copy->origin.span, "TMA copies between global and shared memory, not from {} to {}",
             nameOf(copy->args[0]->buffer->scope), nameOf(copy->args[1]->buffer->scope));
    }
    return *transfer;
}

Shape tmaBoxOf(const Expr& sharedRegion) {
    const Layout layout = placementOf(sharedRegion->buffer);
    ensure(asShape(extentsOf(sharedRegion)).has_value(), "a tile that TMA copies has a constant size");
    const Shape extents = *asShape(extentsOf(sharedRegion));
    const std::vector<int> dims = tileDims(sharedRegion);
    const std::int64_t alignedElements = boxAlignment / bytesOf(sharedRegion->buffer->type);
    Shape box(dims.size(), 1);
    std::int64_t dense = 1;
    for (auto position = std::ssize(dims) - 1; position >= 0; --position) {
        const Run run = runOf(layout, dims[position]);
        if (run.stride != dense) {
            break;
        }
        const std::int64_t extent = extents[dims[position]];
        const std::int64_t length = run.nextStride == 0 ? extent : std::gcd(extent, run.length);
        const std::int64_t unit = alignedElements / std::gcd(alignedElements, dense);
        box[position] = length <= maxBoxExtent
                            ? length
                            : largestBoxExtent(length, dense == 1 ? unit : std::max<std::int64_t>(unit, swizzleRows));
        dense *= box[position];
    }
    return box;
}

std::int64_t tmaBoxCount(const Expr& sharedRegion) {
    return elementCount(sharedRegion) / product(tmaBoxOf(sharedRegion));
}

Expr tmaCondition(const Transfer& transfer, const Analyzer& analyzer) {
    Expr condition = boolImm(true);
    for (const Expr& index : cornerOf(transfer.global)) {
        if (!transfer.loads && !analyzer.canProve(ge(index, 0))) {
            condition = both(condition, analyzer.simplify(ge(index, 0)));
        }
    }
    return condition;
}

Obstacle safeValueObstacle(const Buffer& tensor) {
    const Expr value = safeValueOf(tensor);
    return isPlainZero(value) ? "" : fmt::format("reads outside {} must give {}, not 0", tensor->name, toString(value));
}

Obstacle rowAlignmentObstacle(const Expr& globalRegion, std::int64_t bytes, const Kernel& kernel,
                              const Analyzer& analyzer) {
    const Buffer& tensor = globalRegion->buffer;
    const std::vector<int> dims = tileDims(globalRegion);
    const Exprs strides = stridesOf(tensor);
    if (tensor->layout || dims.empty() || dims.back() != std::ssize(strides) - 1 || !isInt(strides.back(), 1)) {
        return fmt::format("the tile's rows are not contiguous in {}", tensor->name);
    }
    if (Obstacle stride = strideObstacle(tensor, bytes, analyzer); !stride.empty()) {
        return stride;
    }
    const std::int64_t elements = bytes / bytesOf(tensor->type);
    if (storageOf(tensor)->alignment < bytes || isShiftedView(tensor, kernel) ||
        !analyzer.isMultipleOf(cornerOf(globalRegion).back(), elements)) {
        return fmt::format("the tile's corner in {} is not known to be aligned to {} bytes", tensor->name, bytes);
    }
    return "";
}

Obstacle tensorMapObstacle(const Stmt& copy, const Module& module, const Kernel& kernel, const Analyzer& analyzer) {
    const Target& target = targetOf(module.arch);
    const Transfer transfer = *Transfer::of(copy);
    const Buffer& tensor = transfer.global->buffer;
    const bool requested = isCall(copy, Op::TmaCopy);
    if (!target.hasTma) {
        return fmt::format("{} has no TMA", target.name);
    }
    if (!requested && (module.options.flag("disable_tma") || copy->attrs.flag("disable_tma"))) {
        return "the source disables TMA";
    }
    if (tensor->type != transfer.shared->buffer->type || (transfer.loads && copy->attrs.has("atomic"))) {
        return "the copy changes the values";
    }
    if (!asShape(extentsOf(transfer.global)) || !asShape(extentsOf(transfer.shared))) {
        return "the tile's size is not constant";
    }
    if (tensor->shape.size() > maxRank) {
        return fmt::format("{} has more than {} dimensions", tensor->name, maxRank);
    }
    if (!std::ranges::all_of(tensor->shape, fitsCoordinate)) {
        return fmt::format("{} may be too long for TMA's 32-bit coordinates", tensor->name);
    }
    Obstacle obstacle = rowAlignmentObstacle(transfer.global, chunkBytes, kernel, analyzer);
    if (obstacle.empty()) {
        obstacle = launchObstacle(tensor, module, kernel);
    }
    if (obstacle.empty()) {
        obstacle = transfer.loads ? safeValueObstacle(tensor) : storeObstacle(copy, transfer.global, analyzer);
    }
    if (!obstacle.empty() || requested) {
        return obstacle;
    }
    obstacle = orderingObstacle(copy, transfer.global, kernel, analyzer);
    return obstacle.empty() && !transfer.loads ? laterReadObstacle(transfer.global, kernel, analyzer) : obstacle;
}

Obstacle tmaBoxObstacle(const Expr& sharedRegion, const Analyzer& analyzer) {
    const Buffer& buffer = sharedRegion->buffer;
    const std::optional<int> swizzleBytes = hardwareSwizzleOf(buffer);
    const Shape box = tmaBoxOf(sharedRegion);
    const std::int64_t rowBytes = box.back() * bytesOf(buffer->type);
    if (!swizzleBytes || !buffer->strides.empty() || (*swizzleBytes != 0 && rowBytes != *swizzleBytes)) {
        return fmt::format("TMA cannot produce the layout of {}", buffer->name);
    }
    if (rowBytes % chunkBytes != 0) {
        return fmt::format("the tile's rows in {} are not a multiple of 16 bytes", buffer->name);
    }
    const Layout layout = placementOf(buffer);
    const std::vector<int> dims = tileDims(sharedRegion);
    const Exprs corner = cornerOf(sharedRegion);
    const Exprs extents = extentsOf(sharedRegion);
    Shape steps(extents.size(), 0);
    bool withinRuns = true;
    for (std::size_t position = 0; position < dims.size(); ++position) {
        const int dim = dims[position];
        steps[dim] = isInt(extents[dim], box[position]) ? 0 : box[position];
        withinRuns =
            withinRuns && (runOf(layout, dim).nextStride == 0 || analyzer.isMultipleOf(corner[dim], box[position]));
    }
    const std::int64_t alignment = std::max<std::int64_t>(boxAlignment, swizzleRows * *swizzleBytes);
    if (!withinRuns || !isAligned(sharedRegion, steps, alignment, analyzer)) {
        return fmt::format("the boxes in {} are not known to be aligned to {} bytes", buffer->name, alignment);
    }
    return "";
}

}  // namespace tilescope
