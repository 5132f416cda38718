#pragma once

// From hardware coordinates back to elements. Threads count from the start of the block.

#include "core/ir/layout.h"

namespace tilescope {

/// A point on every axis; those that a layout does not use are 0.
struct Coordinates {
    std::int64_t thread = 0;
    std::int64_t reg = 0;
    std::int64_t offset = 0;
    std::int64_t lane = 0;
    std::int64_t column = 0;

    std::int64_t& operator[](Axis axis);
    std::int64_t operator[](Axis axis) const;
    bool operator==(const Coordinates&) const = default;
};

Coordinates coordinatesOf(const Layout& layout, const Shape& index, std::int64_t replica = 0);

/// Where each replica of an element lives, in the order of their replica numbers.
std::vector<Coordinates> ownersOf(const Layout& layout, const Shape& index);

/// The offset that `swizzles` turn into `offset`.
std::int64_t unswizzled(const std::vector<Swizzle>& swizzles, std::int64_t offset);

/// The element at `place`. Nothing for padding, a gap or an idle thread.
std::optional<Shape> elementAt(const Layout& layout, const Coordinates& place);

/// The element that a thread has in a register, or the iteration that it runs at a step.
struct HeldElement {
    Exprs index;
    Expr replica;
    Expr valid;  // false for padding, gaps and idle threads. It is not simplified
};

/// `reg` must be below layout.extent(Axis::Register). `thread` may be any thread of the block.
HeldElement heldElement(const Layout& layout, const Expr& thread, const Expr& reg);

/// The same, from the value of each register digit, in the order of digitsOn(layout, Axis::Register).
HeldElement heldElementByDigits(const Layout& layout, const Expr& thread, const Exprs& registerDigits);

}  // namespace tilescope
