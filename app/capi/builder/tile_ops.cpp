#include "app/capi/builder/tile_ops.h"

#include <algorithm>

#include "app/capi/builder/operators.h"
#include "core/ir/diagnostic.h"
#include "core/ir/text.h"
#include "core/ir/verify.h"
#include "passes/layouts/combine.h"

namespace tilescope::frontend {
namespace {

bool isPoint(const Expr& place) {
    return place->kind == ExprKind::Load;
}

bool isWhole(const Expr& place) {
    return !isPoint(place) && same(place, wholeRegion(place->buffer));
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
std::pair<Expr, Expr> matchExtents(const Builder& builder, const Expr& source, const Expr& destination) {
    Expr from = withExtents(source, extentsOf(source));
    Expr to = withExtents(destination, extentsOf(destination));
    if (tileDims(from).size() != tileDims(to).size() && !(isWhole(source) && isWhole(destination))) {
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
        const bool overflows = builder.analyzer().canProve(gt(read, written));
        if (overflows || (differs && isWhole(source) && isWhole(destination))) {
            failMismatch(source, destination);
        }
        (followsSource ? written : read) = followsSource ? read : written;
    }
    return {withExtents(from, std::move(fromExtents)), withExtents(to, std::move(toExtents))};
}

/// A Parallel loop over a tile. Where an extent is only known at run time, the loop covers the buffer's own and a
/// condition cuts it short, since registers are laid out when compiling.
void forEachElement(Builder& builder, const Expr& tile, const std::function<void(const Exprs&)>& body) {
    const Exprs extents = tileExtents(tile);
    if (extents.empty()) {
        builder.openParallel({1});
        body({});
        builder.close();
        return;
    }
    Exprs bounds = extents;
    const std::vector<int> dims = tileDims(tile);
    for (std::size_t i = 0; i < dims.size(); ++i) {
        if (!asInt(extents[i]) && tile->buffer->scope != Scope::Global) {
            bounds[i] = tile->buffer->shape[dims[i]];
        }
    }
    const Exprs offsets = builder.openParallel(bounds);
    Expr inside = boolImm(true);
    for (std::size_t i = 0; i < dims.size(); ++i) {
        if (bounds[i] != extents[i]) {
            inside = both(inside, lt(offsets[i], minimum(extents[i], bounds[i] - cornerOf(tile)[dims[i]])));
        }
    }
    if (!asInt(inside)) {
        builder.openIf(inside);
    }
    body(offsets);
    if (!asInt(inside)) {
        builder.close();
    }
    builder.close();
}

Expr elementOf(const Expr& tile, const Exprs& offsets) {
    return load(tile->buffer, indicesAt(tile, offsets));
}

bool isFixed(const Expr& tile) {
    return asShape(extentsOf(tile)).has_value();
}

bool isLocal(const Expr& place) {
    return place->buffer->scope == Scope::Local;
}

std::int64_t dimOf(const Expr& source, const Attrs& attrs) {
    const std::int64_t dim = attrs.integer("dim");
    return dim < 0 && dim >= -std::ssize(source->buffer->shape) ? dim + std::ssize(source->buffer->shape) : dim;
}

/// `tile` itself if it is in registers; else a new fragment of its extents.
Expr fragmentFor(Builder& builder, const Expr& tile) {
    if (tile->buffer->scope == Scope::Fragment) {
        return tile;
    }
    const Exprs extents = extentsOf(tile);
    return wholeRegion(builder.allocate({.name = tile->buffer->name + "_fragment",
                                         .type = tile->type,
                                         .scope = Scope::Fragment,
                                         .shape = extents.empty() ? Exprs{1} : extents}));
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
              Attrs attrs) {
    const Expr source = asPlace(builder, sourceOperand);
    const Expr destination = asPlace(builder, destinationOperand);
    if (isPoint(source) && isPoint(destination) && op != Op::TmaCopy) {
        builder.store(destination, source);
        return;
    }
    const auto [from, to] = matchExtents(builder, source, destination);
    if (isFixed(from) || op == Op::TmaCopy || isLocal(from) || isLocal(to)) {
        builder.call(op, barrier ? Exprs{from, to, barrier} : Exprs{from, to}, std::move(attrs));
        return;
    }
    builder.requireGuards();
    forEachElement(builder, localityOf(from) >= localityOf(to) ? from : to, [&, from = from, to = to](const Exprs& at) {
        if (attrs.has("atomic")) {
            emitAtomic(builder, elementOf(to, at), elementOf(from, at), {}, {{"kind", attrs.text("atomic")}});
        } else {
            builder.store(elementOf(to, at), elementOf(from, at));
        }
    });
}

void emitFill(Builder& builder, const Expr& operand, const Expr& value) {
    const Expr destination = asPlace(builder, operand);
    const Expr converted = cast(destination->type, value);
    if (isFixed(destination) || isLocal(destination)) {
        builder.call(Op::Fill, {destination, converted});
        return;
    }
    builder.requireGuards();
    forEachElement(builder, destination,
                   [&](const Exprs& at) { builder.store(elementOf(destination, at), converted); });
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
        return;
    }
    const Expr from = fragmentFor(builder, source);
    const Expr to = fragmentFor(builder, destination);
    if (from != source) {
        builder.call(Op::Copy, {source, from});
    }
    if (to != destination && attrs.flag("accumulate")) {
        builder.call(Op::Copy, {destination, to});
    }
    builder.call(Op::Reduce, {from, to}, attrs);
    if (to != destination) {
        builder.call(Op::Copy, {to, destination});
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
    builder.requireGuards();
    forEachElement(builder, to,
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
    if (fromTile && !attrs.has("order") && (kind == "add" || kind == "max" || kind == "min")) {
        emitCopy(builder, Op::Copy, value, target, {}, {{"atomic", kind}});
        return {};
    }
    const auto [from, to] = fromTile ? matchExtents(builder, value, target) : std::pair(value, target);
    builder.requireGuards();
    forEachElement(builder, fromTile ? from : to, [&, from = from, to = to](const Exprs& at) {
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
