#include "app/capi/builder/annotations.h"

#include <algorithm>

#include "core/arith/analyzer.h"
#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/text.h"
#include "core/layout/algebra.h"
#include "core/layout/fit.h"
#include "passes/layouts/remap_buffer.h"

namespace tilescope::frontend {
namespace {

/// Beyond this, checking a placement at every point takes longer than lowering the kernel.
constexpr std::int64_t maxCheckedElements = 1 << 18;

bool permutesDims(const Placement& placement) {
    return std::ranges::is_permutation(placement.outputs, placement.indices);
}

/// Strides under which the buffer's own indices reach the places of a placement that only permutes them.
Exprs permutedStrides(const Placement& placement) {
    Exprs shape;
    for (const Expr& output : placement.outputs) {
        shape.push_back(
            placement.buffer->shape[std::ranges::find(placement.indices, output) - placement.indices.begin()]);
    }
    const Exprs stored = stridesOf(makeBuffer({.scope = Scope::Global, .shape = shape}));
    Exprs strides;
    for (const Var& index : placement.indices) {
        strides.push_back(stored[std::ranges::find(placement.outputs, index) - placement.outputs.begin()]);
    }
    return strides;
}

/// The extents of the array that a placement indexes.
Exprs storedShape(const Placement& placement) {
    Analyzer analyzer;
    VarMap last;
    for (std::size_t dim = 0; dim < placement.indices.size(); ++dim) {
        analyzer.bindLoop(placement.indices[dim], placement.buffer->shape[dim]);
        last[placement.indices[dim]] = placement.buffer->shape[dim] - 1;
    }
    const auto fixed = asShape(placement.buffer->shape);
    if (fixed && product(*fixed) <= maxCheckedElements) {
        if (const auto exact = outputShape(*fixed, placement.indices, placement.outputs)) {
            return toExprs(*exact);
        }
    }
    Exprs shape;
    for (const Expr& output : placement.outputs) {
        const Interval bounds = analyzer.boundsOf(output);
        const bool grows = !fixed && bounds.max > maxCheckedElements;
        if (bounds.min < 0) {
            fail("shape", placement.span, "the layout of '{}' may give the negative index {}", placement.buffer->name,
                 toString(output));
        }
        shape.push_back(grows ? analyzer.simplify(substitute(output, last) + 1) : Expr(bounds.max + 1));
    }
    return shape;
}

/// Declares `view` at the start of `body`, or after the view that it replaces.
Block declareFirst(Block body, const Buffer& view, const Origin& origin) {
    const bool declared = anyStmt(body, [&](const Stmt& stmt) { return stmt->buffer == view; });
    if (!declared) {
        body.insert(body.begin(), makeView(origin, view));
    }
    return body;
}

BufferNode viewOf(const Buffer& buffer) {
    BufferNode node = *buffer;
    node.base = storageOf(buffer);
    return node;
}

bool isMultiplied(const Block& body, const Buffer& buffer) {
    return anyStmt(body, [&](const Stmt& stmt) { return isCall(stmt, Op::Gemm) && touches({stmt}, buffer); });
}

/// A view of shared memory sees its base's elements in row-major order, so neither may move them.
bool isAliased(const Block& body, const Buffer& buffer) {
    const auto views = [&](const Stmt& stmt) { return stmt->buffer && stmt->buffer->base == storageOf(buffer); };
    return buffer->scope == Scope::Shared && anyStmt(body, views);
}

Block applyPlacement(const Block& body, const Placement& placement) {
    const Buffer& buffer = placement.buffer;
    const bool global = buffer->scope == Scope::Global;
    BufferNode node = global ? viewOf(buffer) : *buffer;
    node.name += global ? "_placed" : "";
    if (global && permutesDims(placement)) {
        node.strides = permutedStrides(placement);
        const Buffer view = makeBuffer(std::move(node));
        return declareFirst(replaceBuffers(body, {{buffer, view}}), view, {placement.span});
    }
    node.shape = storedShape(placement);
    node.strides.clear();
    const auto stored = asShape(node.shape);
    if (const auto own = asShape(buffer->shape); global && stored && own && product(*stored) > product(*own)) {
        fail("shape", placement.span, "the layout spreads '{}', of shape {}, over the larger shape {}", buffer->name,
             toString(*own), toString(*stored));
    }
    const Buffer replacement = makeBuffer(std::move(node));
    const auto remapped = remapBuffer(body, buffer, replacement, [&](const Exprs& indices) {
        VarMap values;
        for (std::size_t dim = 0; dim < indices.size(); ++dim) {
            values[placement.indices[dim]] = indices[dim];
        }
        Exprs place;
        for (const Expr& output : placement.outputs) {
            place.push_back(substitute(output, values));
        }
        return place;
    });
    if (!remapped) {
        fail("unsupported", placement.span,
             "'{}' cannot take this layout, because a gemm, a view or an asynchronous copy uses it", buffer->name);
    }
    return global ? declareFirst(*remapped, replacement, {placement.span}) : *remapped;
}

}  // namespace

void KernelAnnotations::place(Placement placement) {
    const Buffer buffer = placement.buffer;
    if (placement.indices.size() != buffer->shape.size()) {
        fail("shape", {}, "'{}' has the shape {}, but its layout takes {} indices", buffer->name,
             toString(buffer->shape), placement.indices.size());
    }
    if (buffer->scope != Scope::Global && buffer->scope != Scope::Shared) {
        fail("type", {}, "the {} buffer '{}' cannot take a layout of memory", nameOf(buffer->scope), buffer->name);
    }
    if (buffer->scope == Scope::Shared) {
        if (auto fitted = fitSharedLayout(shapeOf(buffer), placement.indices, placement.outputs)) {
            layouts[buffer] = std::make_shared<const Layout>(std::move(*fitted));
            return;
        }
    }
    if (placement.outputs == placement.indices) {
        return;
    }
    if (const auto shape = asShape(buffer->shape); shape && product(*shape) <= maxCheckedElements) {
        if (const auto clash = firstCollision(*shape, placement.indices, placement.outputs)) {
            fail("shape", {}, "the layout puts the elements {} and {} of '{}' both at {}", toString(clash->first),
                 toString(clash->second), buffer->name, toString(clash->place));
        }
    }
    placements.push_back(std::move(placement));
}

void KernelAnnotations::swizzle(const Buffer& buffer, std::optional<int> swizzleBytes) {
    if (buffer->scope != Scope::Shared || buffer->shape.size() < 2) {
        fail("type", {}, "only a shared buffer of two or more dimensions can be swizzled, which '{}' is not",
             buffer->name);
    }
    const Shape shape = shapeOf(buffer);
    const std::int64_t rowBytes = shape.back() * bytesOf(buffer->type);
    const int widest = rowBytes % 128 == 0 ? 128 : rowBytes % 64 == 0 ? 64 : rowBytes % 32 == 0 ? 32 : 0;
    if (swizzleBytes > widest) {
        fail("shape", {}, "a row of '{}' has {} bytes, which a swizzle of {} bytes does not divide", buffer->name,
             rowBytes, *swizzleBytes);
    }
    if (!swizzleBytes) {
        freelySwizzled.insert(buffer);
    }
    layouts[buffer] =
        std::make_shared<const Layout>(swizzledTile(shape, bytesOf(buffer->type), swizzleBytes.value_or(widest)));
}

Block applyAnnotations(const Kernel& kernel, const KernelAnnotations& annotations) {
    Block body = kernel.body;
    for (const Placement& placement : annotations.placements) {
        body = isAliased(body, placement.buffer) ? body : applyPlacement(body, placement);
    }
    BufferMap replaced;
    for (const auto& [buffer, layout] : annotations.layouts) {
        const bool gemmChooses = annotations.freelySwizzled.contains(buffer) && isMultiplied(body, buffer);
        if (!gemmChooses && !isAliased(body, buffer)) {
            replaced[buffer] = withLayout(buffer, *layout);
        }
    }
    body = replaceBuffers(body, replaced);

    // Through a view, because other kernels share the parameter.
    for (const auto& [buffer, value] : annotations.safeValues) {
        BufferNode node = viewOf(buffer);
        node.name += "_padded";
        node.safeValue = value;
        const Buffer view = makeBuffer(std::move(node));
        body = declareFirst(replaceBuffers(body, {{buffer, view}}), view, kernel.origin);
    }
    return body;
}

}  // namespace tilescope::frontend
