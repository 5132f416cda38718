// Buffers and regions, as expr.h declares them.

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/layout.h"
#include "core/ir/text.h"

namespace tilescope {

Exprs cornerOf(const Expr& regionOrLoad) {
    return {regionOrLoad->args.begin(), regionOrLoad->args.begin() + std::ssize(regionOrLoad->buffer->shape)};
}

Exprs extentsOf(const Expr& regionOrLoad) {
    const auto rank = std::ssize(regionOrLoad->buffer->shape);
    return regionOrLoad->kind == ExprKind::Load ? Exprs(rank, 1)
                                                : Exprs(regionOrLoad->args.begin() + rank, regionOrLoad->args.end());
}

bool isWholeRegion(const Expr& expr) {
    return expr->kind == ExprKind::Region && same(extentsOf(expr), expr->buffer->shape) &&
           std::ranges::all_of(cornerOf(expr), [](const Expr& index) { return same(index, 0); });
}

std::optional<Shape> asShape(const Exprs& extents) {
    Shape shape;
    for (const Expr& extent : extents) {
        if (!asInt(extent)) {
            return std::nullopt;
        }
        shape.push_back(extent->intValue);
    }
    return shape;
}

Exprs toExprs(const Shape& shape) {
    return {shape.begin(), shape.end()};
}

std::int64_t elementCount(const Expr& region) {
    const auto extents = asShape(extentsOf(region));
    if (!extents) {
        fail("unsupported", {}, "the size of {} must be known when compiling", toString(region));
    }
    return product(*extents);
}

std::vector<int> tileDims(const Expr& region) {
    const Exprs extents = extentsOf(region);
    std::vector<int> dims;
    for (int dim = 0; dim < std::ssize(extents); ++dim) {
        if (!isInt(extents[dim], 1)) {
            dims.push_back(dim);
        }
    }
    return dims;
}

Exprs indicesAt(const Expr& region, const Exprs& offsets) {
    const std::vector<int> dims = tileDims(region);
    ensure(dims.size() == offsets.size(), "there is one offset for each dimension of the tile");
    Exprs indices = cornerOf(region);
    for (std::size_t i = 0; i < dims.size(); ++i) {
        indices[dims[i]] = indices[dims[i]] + offsets[i];
    }
    return indices;
}

Buffer makeBuffer(BufferNode node) {
    for (const Expr& extent : node.shape) {
        const auto value = asInt(extent);
        if (!isInteger(extent->type) || (value && *value < (node.scope == Scope::Global ? 0 : 1))) {
            fail("shape", node.span, "'{}' cannot have the shape {}", node.name, toString(node.shape));
        }
        if (!value && node.scope != Scope::Global) {
            fail("shape", node.span, "the shape of '{}', {}, must be known when compiling", node.name,
                 toString(node.shape));
        }
    }
    if (!node.strides.empty() && node.strides.size() != node.shape.size()) {
        fail("shape", node.span, "'{}' has {} dimensions but {} strides", node.name, node.shape.size(),
             node.strides.size());
    }
    if (node.layout && asShape(node.shape) != node.layout->shape()) {
        fail("shape", node.span, "'{}' has the shape {}, but its layout is for {}", node.name, toString(node.shape),
             toString(node.layout->shape()));
    }
    ensure(!node.base || !node.base->base, "the base of a view is not a view");
    return std::make_shared<const BufferNode>(std::move(node));
}

Buffer makeBuffer(std::string name, DType type, Scope scope, const Shape& shape, const SourceSpan& span) {
    return makeBuffer({.name = std::move(name), .type = type, .scope = scope, .shape = toExprs(shape), .span = span});
}

Buffer withLayout(const Buffer& buffer, Layout layout) {
    BufferNode node = *buffer;
    node.layout = std::make_shared<const Layout>(std::move(layout));
    return makeBuffer(std::move(node));
}

Expr safeValueOf(const Buffer& buffer) {
    return buffer->safeValue ? cast(buffer->type, buffer->safeValue) : constant(buffer->type, 0);
}

Shape shapeOf(const Buffer& buffer) {
    const auto shape = asShape(buffer->shape);
    ensure(shape.has_value(), "the buffer's shape is constant");
    return *shape;
}

Exprs stridesOf(const Buffer& buffer) {
    if (!buffer->strides.empty()) {
        return buffer->strides;
    }
    Exprs strides(buffer->shape.size(), 1);
    for (auto dim = std::ssize(strides) - 2; dim >= 0; --dim) {
        const Expr& inner = strides[dim + 1];
        const Expr& extent = buffer->shape[dim + 1];
        // A product of sizes may pass int32 even though each size fits.
        const Expr stride = isInt(inner, 1) ? extent : cast(DType::Int64, inner) * extent;
        strides[dim] = asInt(stride) ? Expr(stride->intValue) : stride;
    }
    return strides;
}

Expr offsetOf(const Buffer& buffer, const Exprs& indices, DType indexType) {
    if (buffer->layout) {
        return cast(indexType, buffer->layout->coordinateExpr(Axis::Offset, indices));
    }
    const bool nested = buffer->strides.empty() && !asShape(buffer->shape);
    const Exprs strides = stridesOf(buffer);
    Expr offset = intImm(indexType, 0);
    for (std::size_t dim = 0; dim < indices.size(); ++dim) {
        const Expr index = cast(indexType, indices[dim]);
        offset = nested ? offset * cast(indexType, buffer->shape[dim]) + index
                        : offset + index * cast(indexType, strides[dim]);
    }
    return offset;
}

std::int64_t storageBytes(const Buffer& buffer) {
    if (buffer->layout) {
        const Axis axis = buffer->scope == Scope::Shared ? Axis::Offset : Axis::Register;
        return buffer->layout->extent(axis) * bytesOf(buffer->type);
    }
    const Shape shape = shapeOf(buffer);
    const auto strides = asShape(stridesOf(buffer));
    ensure(strides.has_value(), "the buffer's strides are constant");
    std::int64_t last = 0;
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
        last += (shape[dim] - 1) * (*strides)[dim];
    }
    return (last + 1) * bytesOf(buffer->type);
}

std::string_view nameOf(Scope scope) {
    constexpr std::string_view names[] = {"global", "shared", "fragment", "local", "tmem"};
    return names[static_cast<int>(scope)];
}

}  // namespace tilescope
