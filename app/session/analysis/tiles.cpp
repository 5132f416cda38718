#include "app/session/analysis/tiles.h"

#include <algorithm>
#include <map>

#include "app/session/analysis/lineage.h"
#include "core/ir/text.h"
#include "core/ir/visit.h"
#include "core/layout/algebra.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

std::optional<TileKind> kindOf(const Buffer& buffer) {
    if (buffer->type == DType::MBarrier || (buffer->base && !buffer->layout)) {
        return std::nullopt;
    }
    switch (buffer->scope) {
        case Scope::Fragment: return TileKind::Fragment;
        case Scope::Shared: return TileKind::Shared;
        case Scope::Tensor: return TileKind::TensorMemory;
        default: return std::nullopt;
    }
}

/// Sees the snapshots in order, and keeps each buffer's first shape and last layout.
class TileCollector {
public:
    void add(const Module& module) {
        m_declarations.clear();
        for (m_kernel = 0; m_kernel < module.kernels.size(); ++m_kernel) {
            forEachStmt(module.kernels[m_kernel].body, [&](const Stmt& stmt) {
                if (stmt->kind == StmtKind::Alloc) {
                    addBuffer(stmt);
                } else if (stmt->kind == StmtKind::For && stmt->layout) {
                    addLoop(stmt);
                }
            });
        }
    }

    std::vector<Tile> finish() {
        std::erase_if(m_buffers, [](const Tile& tile) { return !tile.layout; });
        std::ranges::stable_sort(m_loops, {}, [](const Tile& tile) { return tile.origin.span.line; });
        m_declarations.clear();
        for (Tile& loop : m_loops) {
            loop.name = uniqueName(loop.name);
            m_buffers.push_back(loop);
        }
        return std::move(m_buffers);
    }

private:
    std::string uniqueName(const std::string& name) {
        const int count = ++m_declarations[name];
        return count == 1 ? name : fmt::format("{}#{}", name, count);
    }

    void addBuffer(const Stmt& alloc) {
        const Buffer& buffer = alloc->buffer;
        const auto kind = kindOf(buffer);
        if (!kind) {
            return;
        }
        const std::string name = uniqueName(buffer->name);
        const Shape shape = shapeOf(buffer);
        auto tile = std::ranges::find(m_buffers, name, &Tile::name);
        if (tile == m_buffers.end()) {
            tile = m_buffers.insert(tile, {.name = name, .kernel = m_kernel, .origin = alloc->origin, .shape = shape});
        }
        const bool staged = shape.size() == tile->shape.size() + 1;
        tile->kind = *kind;
        tile->buffer = buffer;
        tile->stages = staged ? shape.front() : 1;
        tile->shape.assign(shape.begin() + staged, shape.end());
        tile->layout = buffer->layout;
        if (!tile->layout && kind == TileKind::Shared) {
            tile->layout = std::make_shared<Layout>(Layout::rowMajor(shape));
        }
    }

    void addLoop(const Stmt& loop) {
        const bool known = std::ranges::any_of(m_loops, [&](const Tile& tile) {
            return tile.origin.span == loop->origin.span && tile.kernel == m_kernel && *tile.layout == *loop->layout;
        });
        if (!known) {
            m_loops.push_back({.kind = TileKind::Loop,
                               .name = fmt::format("loop@{}", loop->origin.span.line),
                               .kernel = m_kernel,
                               .origin = loop->origin,
                               .shape = loop->layout->shape(),
                               .layout = loop->layout});
        }
    }

    std::vector<Tile> m_buffers;
    std::vector<Tile> m_loops;
    std::map<std::string, int> m_declarations;
    std::size_t m_kernel = 0;
};

Shape inFirstStage(const Tile& tile, Shape index) {
    index.insert(index.begin(), tile.layout->shape().size() - index.size(), 0);
    return index;
}

std::string describeShared(const Tile& tile) {
    const int elementBytes = bytesOf(tile.buffer->type);
    if (!tile.layout->swizzles().empty()) {
        return swizzleName(*tile.layout, elementBytes);
    }
    const std::vector<std::int32_t> offsets = coordinatesOf(tile, Axis::Offset);
    if (!std::ranges::is_sorted(offsets)) {
        return "permuted, no swizzle";
    }
    const std::int64_t columns = tile.shape.empty() ? 1 : tile.shape.back();
    const std::int64_t padding = columns < std::ssize(offsets) ? offsets[columns] - columns : 0;
    return padding > 0 ? fmt::format("rows padded by {} bytes", padding * elementBytes) : "row-major, no swizzle";
}

/// Rows and columns of operands a, b and the accumulator.
std::optional<std::array<std::array<std::int64_t, 2>, 3>> operandTiles(const Stmt& call) {
    const std::int64_t n = call->attrs.integer("n");
    if (isCall(call, Op::Mma)) {
        const std::int64_t m = call->attrs.integer("m");
        const std::int64_t k = call->attrs.integer("k");
        return {{{{m, k}, {k, n}, {m, n}}}};
    }
    if (isCall(call, Op::Wgmma)) {
        const std::int64_t k = 32 / bytesOf(dtypeNamed(call->attrs.text("a_type")).value_or(DType::Float16));
        return {{{{64, k}, {k, n}, {64, n}}}};
    }
    return std::nullopt;
}

}  // namespace

std::vector<Tile> tilesOf(const Lowering& lowering) {
    TileCollector collector;
    const Snapshot& last = snapshotAfter(lowering, vectorizePass);
    for (const Snapshot* snapshot = lowering.snapshots.data(); snapshot <= &last; ++snapshot) {
        collector.add(snapshot->module);
    }
    return collector.finish();
}

std::vector<std::int32_t> coordinatesOf(const Tile& tile, Axis axis) {
    const Shape& shape = tile.layout->shape();
    std::vector<std::int32_t> coordinates(product(tile.shape));
    Shape index(shape.size());
    for (std::int32_t& coordinate : coordinates) {
        coordinate = static_cast<std::int32_t>(tile.layout->coordinate(axis, index));
        nextIndex(index, shape);
    }
    return coordinates;
}

std::vector<Coordinates> placesOf(const Tile& tile, const Shape& index) {
    std::vector<Coordinates> places = ownersOf(*tile.layout, inFirstStage(tile, index));
    std::ranges::sort(places, {}, &Coordinates::thread);
    return places;
}

std::optional<Shape> elementAt(const Tile& tile, const Coordinates& place) {
    const std::optional<Shape> index = elementAt(*tile.layout, place);
    return index ? std::optional(Shape(index->end() - std::ssize(tile.shape), index->end())) : std::nullopt;
}

std::vector<Shape> elementsOf(const Tile& tile, std::int64_t thread) {
    std::vector<Shape> elements;
    for (std::int64_t reg = 0; reg < tile.layout->extent(Axis::Register); ++reg) {
        if (auto index = elementAt(tile, {.thread = thread, .reg = reg})) {
            elements.push_back(std::move(*index));
        }
    }
    return elements;
}

std::string describeLayout(const Tile& tile) {
    const Layout& layout = *tile.layout;
    if (tile.kind == TileKind::Shared) {
        return describeShared(tile);
    }
    if (tile.kind == TileKind::TensorMemory) {
        return fmt::format("{} lanes × {} columns", layout.extent(Axis::Lane), layout.extent(Axis::Column));
    }
    const std::int64_t slots = layout.extent(Axis::Register);
    const std::string text = fmt::format("{} threads × {} {}{}", layout.extent(Axis::Thread), slots,
                                         tile.kind == TileKind::Loop ? "iteration" : "register", slots == 1 ? "" : "s");
    return layout.replicas() == 1 ? text : fmt::format("{}, each element in {} threads", text, layout.replicas());
}

std::optional<std::array<std::int64_t, 2>> instructionTileOf(const Lowering& lowering, const Tile& tile) {
    std::optional<std::array<std::int64_t, 2>> found;
    if (tile.kind != TileKind::Fragment) {
        return found;
    }
    forEachStmt(snapshotAfter(lowering, lowerGemmsPass).module.kernels[tile.kernel].body, [&](const Stmt& stmt) {
        const auto tiles = operandTiles(stmt);
        for (std::size_t operand = 0; tiles && operand < tiles->size(); ++operand) {
            const Buffer& buffer = stmt->args[operand]->buffer;
            if (buffer && storageOf(buffer)->name == tile.buffer->name) {
                found = (*tiles)[operand];
            }
        }
    });
    return found;
}

std::string_view nameOf(TileKind kind) {
    constexpr std::array names{"fragment", "shared", "tmem", "loop"};
    return names[static_cast<std::size_t>(kind)];
}

}  // namespace tilescope
