#include "app/capi/builder/tile_ops.h"

#include <algorithm>

#include "app/capi/builder/operators.h"
#include "core/ir/diagnostic.h"
#include "core/ir/text.h"
#include "core/ir/verify.h"
#include "passes/common/tile_loops.h"
#include "passes/layouts/combine.h"

namespace tilescope::frontend {
namespace {

bool isPoint(const Expr& place) {
    return place->kind == ExprKind::Load;
}

/// A Region or a Load. A vector of neighbouring elements becomes the Region that it spans.
Expr asPlace(const Builder& builder, const Expr& operand) {
    if (!operand->buffer) {
        fail("type", {}, "{} is a value, but a buffer or a part of one is needed here", toString(operand));
    }
    const Var lane = isPoint(operand) ? laneOf(operand) : Var();
    if (!lane) {
        return operand;
    }
    Exprs corner;
    Exprs extents;
    for (const Expr& index : operand->args) {
        corner.push_back(substitute(index, {{lane, 0}}));
        extents.emplace_back(usesVar(index, lane) ? lanesIn(lane) : 1);
        if (usesVar(index, lane) && builder.analyzer().constantValue(index - corner.back() - lane) != 0) {
            fail("unsupported", {}, "a tile of '{}' cannot skip elements", operand->buffer->name);
        }
    }
    return region(operand->buffer, std::move(corner), std::move(extents));
}

Expr withExtents(const Expr& place, Exprs extents) {
    return region(place->buffer, cornerOf(place), std::move(extents));
}

Exprs tileExtents(const Expr& place) {
    Exprs extents = extentsOf(place);
    std::erase_if(extents, [](const Expr& extent) { return isInt(extent, 1); });
    return extents;
}

int localityOf(const Expr& place) {
    const Scope scope = place->buffer->scope;
    return scope == Scope::Global ? 0 : scope == Scope::Shared ? 1 : 2;
}

[[noreturn]] void failMismatch(const Expr& source, const Expr& destination) {
    const auto describe = [](const Expr& place) {
        return isPoint(place) ? fmt::format("a point of '{}', whose shape is {}", place->buffer->name,
                                            toString(place->buffer->shape))
                              : fmt::format("{} of '{}'", toString(extentsOf(place)), place->buffer->name);
    };
    fail("shape", {}, "cannot copy {} to {}", describe(source), describe(destination));
}

/// Extents of 1 take the other side's, counting from the last dimension.
Expr widenAgainst(const Expr& place, const Expr& other) {
    Exprs extents = extentsOf(place);
    const Exprs wanted =
        extents.size() < other->buffer->shape.size() && isPoint(place) ? tileExtents(other) : extentsOf(other);
    for (std::size_t back = 1; back <= std::min(extents.size(), wanted.size()); ++back) {
        if (isInt(extents[extents.size() - back], 1)) {
            extents[extents.size() - back] = wanted[wanted.size() - back];
        }
    }
    return withExtents(place, std::move(extents));
}

/// Two regions of equal tile extents.
std::pair<Expr, Expr> matchExtents(const Builder& builder, const Expr& source, const Expr& destination, bool whole) {
    Expr from = withExtents(source, extentsOf(source));
    Expr to = withExtents(destination, extentsOf(destination));
    if (tileDims(from).size() != tileDims(to).size() && !whole) {
        from = widenAgainst(source, destination);
        to = widenAgainst(destination, source);
    }
    const std::vector<int> fromDims = tileDims(from);
    const std::vector<int> toDims = tileDims(to);
    if (fromDims.size() != toDims.size()) {
        failMismatch(source, destination);
    }
    Exprs fromExtents = extentsOf(from);
    Exprs toExtents = extentsOf(to);
    const bool followsSource = localityOf(from) >= localityOf(to);
    for (std::size_t i = 0; i < fromDims.size(); ++i) {
        Expr& read = fromExtents[fromDims[i]];
        Expr& written = toExtents[toDims[i]];
        const bool differs = asInt(read) && asInt(written) && !same(read, written);
        // What passes the end of a tensor is skipped, so a slice that ends there may be short.
        const Expr end = cornerOf(to)[toDims[i]] + written;
        const bool clipped = localityOf(to) == 0 && localityOf(from) > 0 &&
                             builder.analyzer().canProve(ge(end, to->buffer->shape[toDims[i]]));
        const bool overflows = !clipped && builder.analyzer().canProve(gt(read, written));
        if (overflows || (differs && whole)) {
            failMismatch(source, destination);
        }
        (followsSource ? written : read) = followsSource ? read : written;
    }
    return {withExtents(from, std::move(fromExtents)), withExtents(to, std::move(toExtents))};
}

/// A Parallel loop over the elements of regions of equal tile extents.
void forEachElement(Builder& builder, const Exprs& tiles, const std::function<void(const Exprs&)>& body) {
    const TileSpace space = tileSpaceOf(tiles, builder.analyzer());
    Exprs offsets = builder.openParallel(space.vars.empty() ? Exprs{1} : space.extents);
    offsets.resize(space.vars.size());
    VarMap renamed;
    for (std::size_t i = 0; i < offsets.size(); ++i) {
        renamed[space.vars[i]] = offsets[i];
    }
    builder.requireGuards();
    builder.openIf(substitute(space.inside, renamed));
    body(offsets);
    builder.close();
    builder.close();
}

Expr elementOf(const Expr& tile, const Exprs& offsets) {
    return load(tile->buffer, indicesAt(tile, offsets));
}

bool isLocal(const Expr& place) {
    return place->buffer->scope == Scope::Local;
}

std::int64_t dimOf(const Expr& source, const Attrs& attrs) {
    const std::int64_t dim = attrs.integer("dim");
    return dim < 0 && dim >= -std::ssize(source->buffer->shape) ? dim + std::ssize(source->buffer->shape) : dim;
}

/// Every thread gets the results, through a fragment.
void reduceToLocal(Builder& builder, const Expr& source, const Expr& destination, const Attrs& attrs) {
    const Exprs extents = extentsOf(destination);
    const Expr results = wholeRegion(builder.allocate({.name = destination->buffer->name + "_fragment",
                                                       .type = destination->type,
                                                       .scope = Scope::Fragment,
                                                       .shape = extents.empty() ? Exprs{1} : extents}));
    if (attrs.flag("accumulate")) {
        builder.call(Op::Copy, {destination, results});
    }
    builder.call(Op::Reduce, {source, results}, attrs);
    builder.call(Op::Copy, {results, destination});
}

/// Each thread reduces its own array.
void reduceLocally(Builder& builder, const Expr& source, const Expr& destination, const Attrs& attrs) {
    const Combiner combine(makeCall({}, Op::Reduce, {source, destination}, attrs));
    if (!attrs.flag("accumulate")) {
        emitFill(builder, destination, combine.identity());
    }
    const std::vector<int> dims = tileDims(source);
    Exprs offsets;
    Exprs kept;
    for (const int dim : dims) {
        offsets.push_back(builder.openLoop(LoopKind::Unrolled, 0, extentsOf(source)[dim], 1, {}));
        if (dim != attrs.integer("dim")) {
            kept.push_back(offsets.back());
        }
    }
    const Expr total = elementOf(destination, kept);
    builder.store(total, combine(total, combine.term(elementOf(source, offsets))));
    std::ranges::for_each(dims, [&](int) { builder.close(); });
}

Expr totalBytes(const Exprs& shape, DType type) {
    Expr bytes = intImm(DType::Int64, bytesOf(type));
    for (const Expr& extent : shape) {
        bytes = bytes * extent;
    }
    return bytes;
}

}  // namespace

void emitCopy(Builder& builder, Op op, const Expr& sourceOperand, const Expr& destinationOperand, const Expr& barrier,
              const Attrs& attrs) {
    const Expr source = asPlace(builder, sourceOperand);
    const Expr destination = asPlace(builder, destinationOperand);
    if (isPoint(source) && isPoint(destination) && op != Op::TmaCopy) {
        builder.store(destination, source);
        return;
    }
    const auto [from, to] = matchExtents(builder, source, destination, attrs.flag("whole"));
    builder.call(op, barrier ? Exprs{from, to, barrier} : Exprs{from, to}, attrs.without("whole"));
}

void emitFill(Builder& builder, const Expr& operand, const Expr& value) {
    const Expr destination = asPlace(builder, operand);
    builder.call(Op::Fill, {destination, cast(destination->type, value)});
}

void emitReduce(Builder& builder, const Expr& sourceOperand, const Expr& destinationOperand, Attrs attrs) {
    const Expr source = asPlace(builder, sourceOperand);
    const Expr given = asPlace(builder, destinationOperand);
    const Expr destination = withExtents(given, extentsOf(given));
    attrs = attrs.with("dim", dimOf(source, attrs));
    verifyCall(makeCall(builder.origin(), Op::Reduce, {source, destination}, attrs));
    if (attrs.text("kind").starts_with("bit") && isFloat(destination->type)) {
        fail("type", {}, "a bitwise reduction needs integers, but '{}' is {}", destination->buffer->name,
             nameOf(destination->type));
    }
    if (isLocal(source)) {
        reduceLocally(builder, source, destination, attrs);
    } else if (isLocal(destination)) {
        reduceToLocal(builder, source, destination, attrs);
    } else {
        builder.call(Op::Reduce, {source, destination}, attrs);
    }
}

void emitScan(Builder& builder, const Expr& source, const Expr& destination, const Attrs& attrs) {
    const Expr from = asPlace(builder, source);
    builder.call(Op::Scan, {from, asPlace(builder, destination)}, attrs.with("dim", dimOf(from, attrs)));
}

void emitTranspose(Builder& builder, const Expr& source, const Expr& destination) {
    const Expr from = asPlace(builder, source);
    const Expr to = asPlace(builder, destination);
    const auto swapped = [](Exprs values) {
        if (values.size() >= 2) {
            std::swap(values[values.size() - 2], values.back());
        }
        return values;
    };
    if (!same(swapped(tileExtents(from)), tileExtents(to))) {
        fail("shape", {}, "the transpose of {} of '{}' does not fit {} of '{}'", toString(extentsOf(from)),
             from->buffer->name, toString(extentsOf(to)), to->buffer->name);
    }
    forEachElement(builder, {to},
                   [&](const Exprs& at) { builder.store(elementOf(to, at), elementOf(from, swapped(at))); });
}

Expr emitAtomic(Builder& builder, const Expr& operand, const Expr& value, const Expr& expected, const Attrs& attrs) {
    const Expr target = asPlace(builder, operand);
    const bool fromTile = value->kind == ExprKind::Region;
    if (isPoint(target) && !fromTile) {
        Exprs args{target, cast(target->type, value)};
        Buffer previous;
        if (attrs.flag("previous") || expected) {
            previous = builder.allocate({.name = "previous", .type = target->type, .scope = Scope::Local});
            args.push_back(load(previous, {}));
        }
        if (expected) {
            args.push_back(cast(target->type, expected));
        }
        builder.call(Op::Atomic, std::move(args), attrs.without("previous"));
        return previous ? builder.bind("_", load(previous, {})) : Expr();
    }
    if (attrs.flag("previous") || expected) {
        fail("unsupported", {}, "an atomic operation on a tile cannot give the previous values");
    }
    const std::string kind = attrs.text("kind");
    // A local array of one element is added once for the whole role, as TileLang does.
    const bool once = fromTile && isLocal(value) && tileDims(value).empty();
    if (fromTile && !once && !attrs.has("order") && (kind == "add" || kind == "max" || kind == "min")) {
        emitCopy(builder, Op::Copy, value, target, {}, {{"atomic", kind}});
        return {};
    }
    const auto [from, to] = fromTile ? matchExtents(builder, value, target, false) : std::pair(value, target);
    forEachElement(builder, fromTile ? Exprs{from, to} : Exprs{to}, [&, from = from, to = to](const Exprs& at) {
        emitAtomic(builder, elementOf(to, at), fromTile ? elementOf(from, at) : from, {}, attrs);
    });
    return {};
}

Buffer emitReshape(Builder& builder, const Buffer& source, DType type, Exprs shape) {
    const auto excess =
        builder.analyzer().constantValue(totalBytes(shape, type) - totalBytes(source->shape, source->type));
    if (excess.value_or(0) != 0) {
        fail("shape", {}, "'{}' is {} of {}, which is not the size of {} of {}", source->name, toString(source->shape),
             nameOf(source->type), toString(shape), nameOf(type));
    }
    if (!source->strides.empty() && !same(shape, source->shape)) {
        fail("unsupported", {}, "'{}' has strides of its own, so it cannot take another shape", source->name);
    }
    return builder.view(
        {.name = source->name + "_view", .type = type, .shape = std::move(shape), .strides = source->strides}, source,
        0);
}

}  // namespace tilescope::frontend
