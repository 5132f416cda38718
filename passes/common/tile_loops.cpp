#include "passes/common/tile_loops.h"

#include <algorithm>

#include "passes/common/building.h"

namespace tilescope {
namespace {

/// Beyond this, looping up to a bound could waste far more than a run-time trip count costs.
constexpr std::int64_t largestUsefulBound = 1 << 14;

/// True where the element of `region` at `offsets` is inside its buffer.
Expr insideBuffer(const Expr& region, const TileSpace& space, const Analyzer& analyzer, bool implicitGuards) {
    Expr inside = boolImm(true);
    if (implicitGuards && region->buffer->scope == Scope::Global) {
        return inside;
    }
    const Exprs corner = cornerOf(region);
    const Exprs indices = indicesAt(region, space.vars);
    Exprs lastOffsets;
    for (const Expr& extent : space.extents) {
        lastOffsets.push_back(extent - 1);
    }
    const Exprs last = indicesAt(region, lastOffsets);
    for (std::size_t dim = 0; dim < indices.size(); ++dim) {
        if (!analyzer.canProve(ge(corner[dim], 0))) {
            inside = both(inside, ge(indices[dim], 0));
        }
        if (!analyzer.canProve(lt(last[dim], region->buffer->shape[dim]))) {
            inside = both(inside, lt(indices[dim], region->buffer->shape[dim]));
        }
    }
    return inside;
}

Block elementOperation(const Stmt& tileOp, const TileSpace& space, const Analyzer& analyzer, bool implicitGuards) {
    const bool fills = tileOp->op == Op::Fill;
    const Expr& destination = tileOp->args[fills ? 0 : 1];
    Expr value = tileOp->args[1];
    if (!fills) {
        const Expr& source = tileOp->args[0];
        value = select(insideBuffer(source, space, analyzer, implicitGuards),
                       load(source->buffer, indicesAt(source, space.vars)), safeValueOf(source->buffer));
    }
    const Exprs indices = indicesAt(destination, space.vars);
    const std::string atomic = tileOp->attrs.text("atomic");
    Stmt store;
    if (atomic.empty()) {
        store = makeStore(tileOp->origin, destination->buffer, indices, value);
    } else if (const Expr old = load(destination->buffer, indices); isInMemory(destination->buffer)) {
        store = makeCall(tileOp->origin, Op::Atomic, {old, value}, {{"kind", atomic}});
    } else {
        const ExprKind kind = atomic == "add" ? ExprKind::Add : atomic == "max" ? ExprKind::Max : ExprKind::Min;
        store = makeStore(tileOp->origin, destination->buffer, indices, binary(kind, old, cast(old->type, value)));
    }
    return guardedBy(tileOp->origin, insideBuffer(destination, space, analyzer, implicitGuards), {store});
}

}  // namespace

TileSpace tileSpaceOf(const Exprs& regions, const Analyzer& analyzer) {
    TileSpace space{.inside = boolImm(true)};
    for (std::size_t i = 0; i < tileDims(regions[0]).size(); ++i) {
        Expr extent;
        std::int64_t bound = Interval::noMax;
        for (const Expr& region : regions) {
            const int dim = tileDims(region)[i];
            const Expr own = extentsOf(region)[dim];
            extent = !extent || (asInt(extent) && !asInt(own)) ? own : extent;
            bound = std::min(bound, analyzer.boundsOf(own).max);
            if (!asInt(own) && region->buffer->scope != Scope::Global) {
                bound = std::min(bound, shapeOf(region->buffer)[dim]);
            }
        }
        space.vars.push_back(makeVar(std::string(1, static_cast<char>('i' + i))));
        const bool onChip =
            std::ranges::any_of(regions, [](const Expr& region) { return region->buffer->scope != Scope::Global; });
        if (!asInt(extent) && bound >= 1 && bound <= (onChip ? Interval::noMax - 1 : largestUsefulBound)) {
            space.inside = both(space.inside, lt(space.vars.back(), extent));
            extent = bound;
        }
        space.extents.push_back(extent);
    }
    return space;
}

Stmt parallelOver(const Origin& origin, TileSpace space, Block body, Attrs attrs) {
    if (space.vars.empty()) {
        space = {{makeVar("i")}, {1}, space.inside};
    }
    return makeParallel(origin, space.vars, space.extents, guardedBy(origin, space.inside, std::move(body)), nullptr,
                        std::move(attrs));
}

Block betweenBarriers(const Stmt& stmt, const Kernel& kernel) {
    if (kernel.implicitOrdering) {
        return {stmt};
    }
    return {makeCall(stmt->origin, Op::SyncThreads), stmt, makeCall(stmt->origin, Op::SyncThreads)};
}

bool isElementwise(const Stmt& stmt) {
    const auto inTensorMemory = [](const Expr& arg) { return arg->buffer && arg->buffer->scope == Scope::Tensor; };
    return (isCall(stmt, Op::Copy) || isCall(stmt, Op::AsyncCopy) || isCall(stmt, Op::Fill)) &&
           std::ranges::none_of(stmt->args, inTensorMemory);
}

bool isPerThread(const Stmt& tileOp) {
    return std::ranges::any_of(tileOp->args, [](const Expr& arg) {
        return arg->kind == ExprKind::Region && arg->buffer->scope == Scope::Local;
    });
}

Block asLoops(const Stmt& tileOp, const Analyzer& analyzer, bool implicitGuards) {
    const Origin& origin = tileOp->origin;
    const TileSpace space = tileSpaceOf(tileOp->op == Op::Fill ? Exprs{tileOp->args[0]} : tileOp->args, analyzer);
    Block body = elementOperation(tileOp, space, analyzer, implicitGuards);
    if (!isPerThread(tileOp)) {
        return {parallelOver(origin, space, std::move(body),
                             Attrs().withFlag("asynchronous", tileOp->op == Op::AsyncCopy))};
    }
    body = guardedBy(origin, space.inside, std::move(body));
    for (std::size_t i = space.vars.size(); i-- > 0;) {
        const LoopKind kind = !asInt(space.extents[i])     ? LoopKind::Serial
                              : i + 1 == space.vars.size() ? LoopKind::Vectorized
                                                           : LoopKind::Unrolled;
        body = {makeFor(origin, space.vars[i], space.extents[i], std::move(body), kind)};
    }
    return body;
}

}  // namespace tilescope
