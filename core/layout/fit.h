#pragma once

// Finds the layout behind a function, such as a user's layout lambda. The digits are guessed from a few points of
// each dimension, and the guess is then checked at every point, so a result is never approximate.

#include <functional>

#include "core/ir/layout.h"

namespace tilescope {

/// One stretch of a function of one index: each step of `index / divisor % radix` adds `step` to its outputs.
struct Stretch {
    std::int64_t divisor = 1;
    std::int64_t radix = 1;
    Shape step;
};

/// The stretches, lowest first, that `function` has on [0, extent) if it is a sum of digits. It is not checked.
std::vector<Stretch> guessStretches(std::int64_t extent, const std::function<Shape(std::int64_t)>& function);

/// The extent of each of `outputs`, functions of `indices` over `shape`: one more than its largest value.
/// Nothing if one is negative or depends on anything else.
std::optional<Shape> outputShape(const Shape& shape, const std::vector<Var>& indices, const Exprs& outputs);

/// The shared-memory layout that puts element `indices` at `outputs`, an index into a row-major array of
/// outputShape. Nothing if no digits and swizzles do that.
std::optional<Layout> fitSharedLayout(const Shape& shape, const std::vector<Var>& indices, const Exprs& outputs);

/// A fragment's or a loop's layout as functions of `indices`.
struct FragmentFunction {
    std::vector<Var> indices;
    Expr thread;
    Exprs reg;    // an index into a row-major array, as above. If empty, registers are numbered in row-major order
    Var replica;  // runs below `replicas`; may be null
    std::int64_t replicas = 1;
};

std::optional<Layout> fitFragmentLayout(const Shape& shape, const FragmentFunction& function);

/// Two elements that `outputs` sends to the same place.
struct Collision {
    Shape first;
    Shape second;
    Shape place;
};

std::optional<Collision> firstCollision(const Shape& shape, const std::vector<Var>& indices, const Exprs& outputs);

}  // namespace tilescope
