#pragma once

// One layout type for registers, shared memory, tensor memory, Parallel loops and Hidet's task mappings.
//
// A layout maps a logical index to hardware coordinates. It splits each dimension into digits, of any radix,
// and sends each digit to a hardware axis with a stride. The 16x8 accumulator of mma.sync is
//
//     digit          radix   axis       stride
//     row % 8          8     thread       4          element (9, 3):  thread   = 1 * 4 + 1 * 1 = 5
//     row / 8          2     register     2                           register = 1 * 2 + 1 * 1 = 3
//     column % 2       2     register     1
//     column / 2       4     thread       1
//
// Reducing it over its columns drops the register digit of the column and turns its thread digit into a
// replica digit: one that belongs to no dimension, so that four threads hold each row.
//
// The digits of a dimension cover it exactly, except that the highest may reach past its extent; that is
// padding, which holds no element. On each axis a digit's stride is at least the span of the digits below it,
// so a layout inverts by construction. Last, bits of the offset may be XORed into lower bits: a swizzle.
//
// core/layout makes layouts from others, inverts them and fits them to functions.

#include "core/ir/expr.h"

namespace tilescope {

enum class Axis : std::uint8_t {
    Thread,    // counted from the first thread of the layout
    Register,  // in a loop, the thread's own iteration count
    Offset,    // elements from the start of the buffer
    Lane,      // of tensor memory
    Column,    // of tensor memory, in elements
};

constexpr int replicaDim = -1;

/// `index[dim] / divisor % radix`, times `stride`, is added to the coordinate on `axis`.
struct Digit {
    int dim = 0;  // or replicaDim, whose digits split a replica number in the same way
    std::int64_t divisor = 1;
    std::int64_t radix = 1;
    Axis axis = Axis::Offset;
    std::int64_t stride = 1;

    bool operator==(const Digit&) const = default;
};

/// XORs `bits` bits of the offset, from bit `from` up, into those from bit `to` up. TMA's 128-byte swizzle
/// of 2-byte elements is {3, 6, 3}.
struct Swizzle {
    int bits = 0;
    int from = 0;
    int to = 0;

    bool operator==(const Swizzle&) const = default;
};

class Layout {
public:
    /// Checks the rules above, then drops digits of radix 1, merges neighbours that continue each other, and
    /// sorts by dimension and divisor, so that equal mappings compare equal.
    /// `firstThread` is the thread of the block that has coordinate 0.
    Layout(Shape shape, std::vector<Digit> digits, std::vector<Swizzle> swizzles = {}, int firstThread = 0);

    static Layout rowMajor(const Shape& shape, Axis axis = Axis::Offset);

    const Shape& shape() const { return m_shape; }
    const std::vector<Digit>& digits() const { return m_digits; }
    const std::vector<Swizzle>& swizzles() const { return m_swizzles; }
    int firstThread() const { return m_firstThread; }

    /// One more than the largest coordinate on `axis`, padding included; 1 if the layout does not use it.
    std::int64_t extent(Axis axis) const;
    std::int64_t replicas() const;

    /// The coordinate of an element on `axis`. These two count threads from the start of the block.
    std::int64_t coordinate(Axis axis, const Shape& index, std::int64_t replica = 0) const;
    Expr coordinateExpr(Axis axis, const Exprs& index, const Expr& replica = 0) const;

    bool operator==(const Layout&) const = default;

private:
    Shape m_shape;
    std::vector<Digit> m_digits;
    std::vector<Swizzle> m_swizzles;
    int m_firstThread = 0;
};

/// The layout of these digits, or nothing if they break one of the rules above.
std::optional<Layout> tryLayout(const Shape& shape, std::vector<Digit> digits, std::vector<Swizzle> swizzles = {},
                                int firstThread = 0);

std::string_view nameOf(Axis axis);

}  // namespace tilescope
