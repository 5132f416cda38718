#pragma once

// Layouts made from other layouts. inverse.h maps hardware coordinates back to elements, and fit.h finds the
// layout behind a function.

#include "core/ir/layout.h"

namespace tilescope {

/// `outer` with each of its elements replaced by a tile laid out as `inner`. The ranks must be equal, and `inner`
/// must have no padding in a dimension that `outer` extends. Shapes and replicas multiply; on each axis the
/// coordinate is `outer * inner.extent(axis) + inner`. So 2x2 warps that each repeat an instruction tile 4x8 times are
///
///     compose(Layout::rowMajor({2, 2}, Axis::Thread), compose(Layout::rowMajor({4, 8}, Axis::Register), tile))
Layout compose(const Layout& outer, const Layout& inner);

/// The first dimension varies fastest.
Layout columnMajor(const Shape& shape, Axis axis = Axis::Offset);

/// One element, of rank `rank`, held by `threads` threads. Composed with a tile, it replicates the tile.
Layout replicatedElement(std::size_t rank, std::int64_t threads);

Layout withFirstThread(const Layout& layout, int firstThread);

/// Only the first owner of each element.
Layout withoutReplicas(const Layout& layout);

/// Register digits keep their order, and their strides leave no gaps.
Layout compactRegisters(const Layout& layout);

/// What reducing over `dim` leaves: that dimension has extent 1, and the threads that shared it are replicas.
Layout reduceDim(const Layout& layout, int dim);

/// Dimension `i` of the result is dimension `order[i]` of `layout`.
Layout permute(const Layout& layout, const std::vector<int>& order);

/// The box at `corner`, with coordinates counted from the corner's, except that threads stay the same threads.
/// Nothing if the box cuts a digit or a swizzle's period unevenly.
std::optional<Layout> slice(const Layout& layout, const Shape& corner, const Shape& extents);

/// The same storage under another shape, with elements paired in row-major order. With different element sizes, it
/// is the bytes that are paired. Nothing if that would cut a digit unevenly or tear a wider element apart.
std::optional<Layout> reshape(const Layout& layout, const Shape& shape, int fromBytes = 1, int toBytes = 1);

/// `stages` copies of a shared tile along a new first dimension. Each starts at a multiple of the swizzle's period
/// and of 128 bytes, so that all are swizzled alike and TMA can write them.
Layout withStages(const Layout& layout, std::int64_t stages, int elementBytes);

/// The largest power of two `w` such that every `w` elements along `dim` that start at a multiple of `w` lie side by
/// side on `axis`, starting at a multiple of `w`.
std::int64_t vectorWidth(const Layout& layout, int dim, Axis axis = Axis::Offset);

constexpr int chunkBytes = 16;  // what a hardware swizzle moves as one

/// The layout that TMA writes, and wgmma and tcgen05 read, in their swizzle mode of 32, 64 or 128 bytes. The last
/// dimension is cut into column blocks of that many bytes; each block holds all rows (the dimension before, padded
/// to a multiple of 8), and earlier dimensions are outermost. With 0 it is row-major.
Layout swizzledTile(const Shape& shape, int elementBytes, int swizzleBytes);

/// 32, 64 or 128 if the layout's swizzle is that hardware mode, 0 if it has none, and nothing for any other.
std::optional<int> swizzleBytesOf(const Layout& layout, int elementBytes);

/// The offsets after which the swizzle repeats; 1 if there is none.
std::int64_t swizzlePeriod(const Layout& layout);

/// "no swizzle", "128-byte swizzle", or "address bits 9-11 XORed into 4-6".
std::string swizzleName(const Layout& layout, int elementBytes);

/// The digits on `axis`, from the smallest stride up.
std::vector<Digit> digitsOn(const Layout& layout, Axis axis);

}  // namespace tilescope
