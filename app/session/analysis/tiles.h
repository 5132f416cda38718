#pragma once

// Everything in a lowering that has a layout, and where each of its elements lives.

#include "core/layout/inverse.h"
#include "passes/pipeline.h"

namespace tilescope {

enum class TileKind : std::uint8_t {
    Fragment,
    Shared,
    TensorMemory,
    Loop,  // a Parallel loop or a task mapping: its elements are iterations
};

struct Tile {
    TileKind kind = TileKind::Fragment;
    std::string name;  // unique in the lowering
    std::size_t kernel = 0;
    Origin origin;
    Buffer buffer;  // null for a loop
    Shape shape;    // as declared: without the stages of a pipeline
    std::int64_t stages = 1;
    LayoutRef layout;  // with the stage as its first dimension, where the pipeline added one
};

/// Buffers in the order of their declarations, then loops.
std::vector<Tile> tilesOf(const Lowering& lowering);

/// The coordinate on `axis` of each element of the first stage, in row-major order.
std::vector<std::int32_t> coordinatesOf(const Tile& tile, Axis axis);

/// Where each replica of an element lives, in the order of their threads.
std::vector<Coordinates> placesOf(const Tile& tile, const Shape& index);

/// The element at `place`, whichever stage it belongs to.
std::optional<Shape> elementAt(const Tile& tile, const Coordinates& place);

/// The elements that `thread` holds, in the order of its registers.
std::vector<Shape> elementsOf(const Tile& tile, std::int64_t thread);

/// "128 threads × 64 registers", "128-byte swizzle", "rows padded by 16 bytes".
std::string describeLayout(const Tile& tile);

/// The rows and columns of the tensor-core instruction that reads or writes the tile, if one does.
std::optional<std::array<std::int64_t, 2>> instructionTileOf(const Lowering& lowering, const Tile& tile);

std::string_view nameOf(TileKind kind);

}  // namespace tilescope
