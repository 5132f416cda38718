#include "passes/instructions/shared_tiles.h"

#include <algorithm>
#include <numeric>

#include "core/ir/diagnostic.h"
#include "core/layout/algebra.h"
#include "core/target/multiprocessor.h"

namespace tilescope {
namespace {

/// What an index must be a multiple of for `digit` to add a multiple of `elements` to the offset.
std::int64_t factorFor(const Digit& digit, std::int64_t elements, std::int64_t extent) {
    const std::int64_t count = elements / std::gcd(elements, digit.stride);
    if (count == 1) {
        return 1;
    }
    const bool highest = digit.divisor * digit.radix >= extent;
    return digit.divisor * (highest || digit.radix % count == 0 ? count : digit.radix);
}

Layout swizzled(const Buffer& buffer, int swizzleBytes) {
    return swizzledTile(shapeOf(buffer), bytesOf(buffer->type), swizzleBytes);
}

bool startsAtBase(const Stmt& view) {
    return view->args.empty() || isInt(view->args[0], 0);
}

}  // namespace

int widestSwizzle(const Buffer& buffer) {
    const Shape shape = shapeOf(buffer);
    if (shape.size() < 2 || shape[shape.size() - 2] % swizzleRows != 0) {
        return 0;
    }
    const auto width = static_cast<int>(std::gcd(shape.back() * bytesOf(buffer->type), std::int64_t{wavefrontBytes}));
    return width > chunkBytes ? width : 0;
}

Layout placementOf(const Buffer& buffer) {
    return buffer->layout ? *buffer->layout : Layout::rowMajor(shapeOf(buffer));
}

std::optional<int> hardwareSwizzleOf(const Buffer& buffer) {
    return buffer->layout ? swizzleBytesOf(*buffer->layout, bytesOf(buffer->type)) : 0;
}

Run runOf(const Layout& layout, int dim) {
    Run run;
    for (const Digit& digit : layout.digits()) {
        if (digit.dim != dim) {
            continue;
        }
        if (digit.divisor == 1) {
            run.length = digit.radix;
            run.stride = digit.stride;
        } else if (run.nextStride == 0) {
            run.nextStride = digit.stride;
        } else {
            run.regular = false;
        }
    }
    return run;
}

bool isAligned(const Expr& region, const Shape& steps, std::int64_t bytes, const Analyzer& analyzer) {
    const Layout layout = placementOf(region->buffer);
    const Exprs corner = cornerOf(region);
    const std::int64_t elements = std::max<std::int64_t>(1, bytes / bytesOf(region->buffer->type));
    return std::ranges::all_of(layout.digits(), [&](const Digit& digit) {
        const std::int64_t factor = factorFor(digit, elements, layout.shape()[digit.dim]);
        return factor == 1 || (steps[digit.dim] % factor == 0 && analyzer.isMultipleOf(corner[digit.dim], factor));
    });
}

bool hasRunsOf(const Expr& region, int dim, std::int64_t bytes, const Analyzer& analyzer) {
    const Buffer& buffer = region->buffer;
    const std::optional<Shape> extents = asShape(extentsOf(region));
    const std::int64_t length = bytes / bytesOf(buffer->type);
    if (!buffer->strides.empty() || !extents || length == 0 || (*extents)[dim] % length != 0) {
        return false;
    }
    const Layout layout = placementOf(buffer);
    const Run run = runOf(layout, dim);
    const bool splitBySwizzle =
        std::ranges::any_of(layout.swizzles(), [&](const Swizzle& swizzle) { return 1 << swizzle.to < length; });
    if (run.stride != 1 || (run.nextStride != 0 && run.length % length != 0) || splitBySwizzle) {
        return false;
    }
    Shape steps(extents->size(), 0);
    for (const int other : tileDims(region)) {
        steps[other] = other == dim ? length : 1;
    }
    return isAligned(region, steps, bytes, analyzer);
}

Obstacle overhangObstacle(const Expr& region, const Analyzer& analyzer) {
    constexpr std::int64_t farthest = 1 << 24;  // a bound beyond this only restates a type
    const Exprs corner = cornerOf(region);
    const Exprs extents = extentsOf(region);
    for (std::size_t dim = 0; dim < corner.size(); ++dim) {
        const Expr inside = both(ge(corner[dim], 0), le(corner[dim] + extents[dim], region->buffer->shape[dim]));
        if (!analyzer.canProve(inside) && analyzer.boundsOf(corner[dim]).within(-farthest, farthest)) {
            return fmt::format("the tile may reach outside {}", region->buffer->name);
        }
    }
    return "";
}

bool isShiftedView(const Buffer& buffer, const Kernel& kernel) {
    return buffer->base && anyStmt(kernel.body, [&](const Stmt& stmt) {
               return stmt->kind == StmtKind::Alloc && stmt->buffer == buffer && !startsAtBase(stmt);
           });
}

SwizzleChooser::SwizzleChooser(const Kernel& kernel) {
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        const Buffer& view = stmt->buffer;
        if (stmt->kind == StmtKind::Alloc && view->base && view->scope == Scope::Shared) {
            m_views[view->base].push_back(view);
            if (!startsAtBase(stmt) || !view->strides.empty()) {
                m_shifted.insert(view);
            }
            if (m_shifted.contains(view) || view->layout || view->base->layout) {
                m_leaders[view->base] = nullptr;
            }
        } else if (isCall(stmt, Op::Gemm)) {
            noteGemmOperand(stmt->args[0]->buffer);
            noteGemmOperand(stmt->args[1]->buffer);
        }
    });
    forEachExpr(kernel.body, [&](const Expr& expr) {
        if (expr->kind == ExprKind::SharedAddress || expr->kind == ExprKind::MatrixDescriptor) {
            m_leaders[storageOf(expr->args[0]->buffer)] = nullptr;  // the source computes addresses of its own
        }
    });
}

void SwizzleChooser::noteGemmOperand(const Buffer& operand) {
    Buffer& leader = m_leaders.try_emplace(storageOf(operand), operand).first->second;
    if (leader != operand) {
        leader = nullptr;
    }
}

std::optional<BufferMap> SwizzleChooser::aliasesWith(const Buffer& buffer, const Layout& layout) const {
    BufferMap aliases;
    const auto views = m_views.find(storageOf(buffer));
    if (views == m_views.end()) {
        return aliases;
    }
    std::vector<Buffer> names = views->second;
    names.push_back(views->first);
    std::erase(names, buffer);
    for (const Buffer& name : names) {
        const std::optional<Layout> own =
            storageBytes(name) == storageBytes(buffer)
                ? reshape(layout, shapeOf(name), bytesOf(buffer->type), bytesOf(name->type))
                : std::nullopt;
        if (!own) {
            return std::nullopt;
        }
        aliases[name] = withLayout(name, *own);
    }
    return aliases;
}

bool SwizzleChooser::isOpen(const Buffer& buffer) const {
    const auto leader = m_leaders.find(storageOf(buffer));
    if (buffer->scope != Scope::Shared || buffer->layout ||
        (leader == m_leaders.end() ? m_views.contains(storageOf(buffer)) : leader->second != buffer)) {
        return false;
    }
    for (int width = widestSwizzle(buffer); width > chunkBytes && m_views.contains(storageOf(buffer)); width /= 2) {
        if (!aliasesWith(buffer, swizzled(buffer, width))) {
            return false;
        }
    }
    return true;
}

SwizzleChooser::Fit SwizzleChooser::fit(const Expr& region, const Test& test) const {
    const Buffer& buffer = region->buffer;
    if (m_shifted.contains(buffer)) {
        return {0, fmt::format("{} is a view with an offset or strides of its own", buffer->name)};
    }
    const int widest = isOpen(buffer) ? widestSwizzle(buffer) : 0;
    if (widest == 0) {
        return {hardwareSwizzleOf(buffer).value_or(0), test(region)};
    }
    Obstacle obstacle;
    for (int width = widest; width > chunkBytes; width /= 2) {
        obstacle = test(withArgs(region, region->args, withLayout(buffer, swizzled(buffer, width))));
        if (obstacle.empty()) {
            return {width, ""};
        }
    }
    return {0, obstacle};
}

void SwizzleChooser::require(const Buffer& buffer, int swizzleBytes, const Origin& origin, std::string reason) {
    const auto known = std::ranges::find(m_needs, buffer, &Need::buffer);
    if (known == m_needs.end()) {
        m_needs.push_back({buffer, swizzleBytes, origin, std::move(reason)});
    } else if (swizzleBytes != 0 && (known->swizzleBytes == 0 || swizzleBytes < known->swizzleBytes)) {
        *known = {buffer, swizzleBytes, origin, std::move(reason)};
    }
}

Kernel SwizzleChooser::apply(Kernel kernel, Decisions& decisions) const {
    BufferMap placed;
    for (const Need& need : m_needs) {
        if (need.swizzleBytes != 0 && isOpen(need.buffer)) {
            const Layout layout = swizzled(need.buffer, need.swizzleBytes);
            placed.merge(*aliasesWith(need.buffer, layout));
            placed[need.buffer] = withLayout(need.buffer, layout);
            decisions.push_back(
                {need.origin, need.buffer->name, swizzleName(layout, bytesOf(need.buffer->type)), need.reason});
        }
    }
    for (const Need& need : m_needs) {
        const Buffer storage = storageOf(need.buffer);
        BufferNode node = placed.contains(storage) ? *placed[storage] : *storage;
        if (const int alignment = std::max(wavefrontBytes, swizzleRows * need.swizzleBytes);
            node.alignment < alignment) {
            node.alignment = alignment;
            placed[storage] = makeBuffer(std::move(node));
        }
    }
    if (!placed.empty()) {
        kernel.body = replaceBuffers(kernel.body, placed);
    }
    return kernel;
}

}  // namespace tilescope
