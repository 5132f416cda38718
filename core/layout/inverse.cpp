#include "core/layout/inverse.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/layout/algebra.h"

namespace tilescope {
namespace {

constexpr std::array allAxes{Axis::Thread, Axis::Register, Axis::Offset, Axis::Lane, Axis::Column};

/// The value of each of `digits`, which share an axis, at `coordinate`. Adds to `valid` that it is not in a gap.
Exprs digitValues(const std::vector<Digit>& digits, const Expr& coordinate, Expr& valid) {
    Exprs values(digits.size());
    Expr rest = coordinate;
    Expr exact = coordinate;  // has the same remainder as `rest` for every divisor of the last stride
    for (std::size_t i = digits.size(); i-- > 0;) {
        const Digit& digit = digits[i];
        const bool highest = i + 1 == digits.size();
        const bool nested = !highest && digits[i + 1].stride % digit.stride == 0;
        values[i] = nested ? exact / digit.stride % (digits[i + 1].stride / digit.stride) : rest / digit.stride;
        if (highest) {
            valid = both(valid, lt(coordinate, digit.stride * digit.radix));
        } else if (digits[i + 1].stride > digit.stride * digit.radix) {
            valid = both(valid, lt(values[i], digit.radix));
        }
        exact = nested ? exact : rest;
        rest = exact % digit.stride;
    }
    valid = both(valid, eq(rest, 0));
    return values;
}

}  // namespace

std::int64_t& Coordinates::operator[](Axis axis) {
    switch (axis) {
        case Axis::Thread: return thread;
        case Axis::Register: return reg;
        case Axis::Offset: return offset;
        case Axis::Lane: return lane;
        case Axis::Column: break;
    }
    return column;
}

std::int64_t Coordinates::operator[](Axis axis) const {
    Coordinates copy = *this;
    return copy[axis];
}

std::int64_t unswizzled(const std::vector<Swizzle>& swizzles, std::int64_t offset) {
    for (std::size_t i = swizzles.size(); i-- > 0;) {
        // From the top, since a swizzle may change bits that it also reads.
        for (int bit = swizzles[i].bits - 1; bit >= 0; --bit) {
            offset ^= (offset >> (swizzles[i].from + bit) & 1) << (swizzles[i].to + bit);
        }
    }
    return offset;
}

Coordinates coordinatesOf(const Layout& layout, const Shape& index, std::int64_t replica) {
    Coordinates place;
    for (const Axis axis : allAxes) {
        place[axis] = layout.coordinate(axis, index, replica);
    }
    return place;
}

std::vector<Coordinates> ownersOf(const Layout& layout, const Shape& index) {
    std::vector<Coordinates> owners(layout.replicas());
    for (std::int64_t replica = 0; replica < std::ssize(owners); ++replica) {
        owners[replica] = coordinatesOf(layout, index, replica);
    }
    return owners;
}

std::optional<Shape> elementAt(const Layout& layout, const Coordinates& place) {
    Coordinates rest = place;
    rest.thread -= layout.firstThread();
    rest.offset = unswizzled(layout.swizzles(), rest.offset);
    std::vector<Digit> digits = layout.digits();
    std::ranges::sort(digits, std::greater{}, &Digit::stride);
    Shape index(layout.shape().size());
    for (const Digit& digit : digits) {
        const std::int64_t value = rest[digit.axis] / digit.stride;
        if (value < 0 || value >= digit.radix) {
            return std::nullopt;
        }
        rest[digit.axis] %= digit.stride;
        if (digit.dim != replicaDim) {
            index[digit.dim] += value * digit.divisor;
        }
    }
    if (rest != Coordinates{} || !std::ranges::equal(index, layout.shape(), std::less{})) {
        return std::nullopt;
    }
    return index;
}

HeldElement heldElement(const Layout& layout, const Expr& thread, const Expr& reg) {
    Expr inDigits = boolImm(true);
    HeldElement held =
        heldElementByDigits(layout, thread, digitValues(digitsOn(layout, Axis::Register), reg, inDigits));
    held.valid = both(held.valid, inDigits);
    return held;
}

HeldElement heldElementByDigits(const Layout& layout, const Expr& thread, const Exprs& registerDigits) {
    HeldElement held{Exprs(layout.shape().size(), 0), 0, ge(thread, layout.firstThread())};
    std::vector<Digit> digits = digitsOn(layout, Axis::Thread);
    Exprs values = digitValues(digits, thread - layout.firstThread(), held.valid);
    std::ranges::copy(digitsOn(layout, Axis::Register), std::back_inserter(digits));
    values.insert(values.end(), registerDigits.begin(), registerDigits.end());

    std::vector<std::size_t> highestFirst(digits.size());
    std::iota(highestFirst.begin(), highestFirst.end(), 0);
    std::ranges::sort(highestFirst, std::greater{}, [&](std::size_t i) { return digits[i].divisor; });
    Shape reach(layout.shape().size(), 1);
    for (const std::size_t i : highestFirst) {
        const Digit& digit = digits[i];
        Expr& sum = digit.dim == replicaDim ? held.replica : held.index[digit.dim];
        sum = sum + values[i] * digit.divisor;
        if (digit.dim != replicaDim) {
            reach[digit.dim] *= digit.radix;
        }
    }
    for (std::size_t dim = 0; dim < reach.size(); ++dim) {
        if (reach[dim] > layout.shape()[dim]) {
            held.valid = both(held.valid, lt(held.index[dim], layout.shape()[dim]));
        }
    }
    return held;
}

}  // namespace tilescope
