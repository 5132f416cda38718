#include "core/layout/fit.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "core/arith/evaluate.h"
#include "core/layout/inverse.h"
#include "core/system/integers.h"

namespace tilescope {
namespace {

using PointFunction = std::function<std::int64_t(const Shape&)>;

/// `outputs` as one function: the position in a row-major array of their outputShape.
std::optional<IndexFunction> flattened(const Shape& shape, const std::vector<Var>& indices, const Exprs& outputs) {
    const std::optional<Shape> extents = outputShape(shape, indices, outputs);
    if (!extents) {
        return std::nullopt;
    }
    Expr position = intImm(DType::Int64, 0);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        position = position * (*extents)[i] + outputs[i];
    }
    return IndexFunction::compile(position, indices);
}

Shape pointOn(std::size_t rank, std::size_t dim, std::int64_t value) {
    Shape index(rank);
    index[dim] = value;
    return index;
}

bool holdsEverywhere(const Shape& shape, const std::function<bool(const Shape&)>& test) {
    Shape index(shape.size());
    do {
        if (!test(index)) {
            return false;
        }
    } while (nextIndex(index, shape));
    return true;
}

/// An index bit that a swizzle reads moves the offset by two bits: its own, and the one that it flips. That tells it
/// from a padded stride only together with the index bit that owns the lower one: the two then cancel, not carry.
std::vector<Swizzle> guessSwizzles(const Shape& shape, const PointFunction& offsetAt) {
    std::vector<Shape> probes;
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
        for (std::int64_t value = 1; value < shape[dim]; value *= 2) {
            probes.push_back(pointOn(shape.size(), dim, value));
        }
    }
    std::vector<Swizzle> flips;
    for (const Shape& high : probes) {
        for (const Shape& low : probes) {
            const int from = highestBit(offsetAt(high));
            const int to = highestBit(offsetAt(low));
            Shape together = high;
            std::ranges::transform(high, low, together.begin(), std::plus{});
            if (to >= 0 && to < from && (offsetAt(high) >> to & 1) != 0 &&
                offsetAt(together) == (offsetAt(high) ^ offsetAt(low))) {
                flips.push_back({1, from, to});
            }
        }
    }
    std::ranges::sort(flips, {}, [](const Swizzle& flip) { return std::pair(flip.from, flip.to); });
    std::vector<Swizzle> swizzles;
    for (const Swizzle& flip : flips) {
        Swizzle* last = swizzles.empty() ? nullptr : &swizzles.back();
        if (last != nullptr && flip.from == last->from + last->bits && flip.to == last->to + last->bits &&
            flip.to < last->from) {
            ++last->bits;
        } else {
            swizzles.push_back(flip);
        }
    }
    return swizzles;
}

std::optional<Layout> fitOffsets(const Shape& shape, const PointFunction& offsetAt,
                                 const std::vector<Swizzle>& swizzles) {
    const auto plainOffsetAt = [&](const Shape& index) { return unswizzled(swizzles, offsetAt(index)); };
    std::vector<Digit> digits;
    for (int dim = 0; dim < std::ssize(shape); ++dim) {
        const auto along = [&](std::int64_t value) { return Shape{plainOffsetAt(pointOn(shape.size(), dim, value))}; };
        for (const Stretch& stretch : guessStretches(shape[dim], along)) {
            digits.push_back({dim, stretch.divisor, stretch.radix, Axis::Offset, stretch.step[0]});
        }
    }
    std::optional<Layout> layout = tryLayout(shape, std::move(digits), swizzles);
    const auto agrees = [&](const Shape& index) { return layout->coordinate(Axis::Offset, index) == offsetAt(index); };
    return layout && holdsEverywhere(shape, agrees) ? layout : std::nullopt;
}

}  // namespace

std::vector<Stretch> guessStretches(std::int64_t extent, const std::function<Shape(std::int64_t)>& function) {
    std::vector<Stretch> stretches;
    const Shape start = function(0);
    for (std::int64_t divisor = 1; divisor < extent; divisor *= stretches.back().radix) {
        Shape expected = function(divisor);
        Stretch stretch{divisor, 2, expected};
        std::ranges::transform(expected, start, stretch.step.begin(), std::minus{});
        for (; stretch.radix * divisor < extent; ++stretch.radix) {
            std::ranges::transform(expected, stretch.step, expected.begin(), std::plus{});
            if (function(stretch.radix * divisor) != expected) {
                break;
            }
        }
        stretches.push_back(std::move(stretch));
    }
    return stretches;
}

std::optional<Shape> outputShape(const Shape& shape, const std::vector<Var>& indices, const Exprs& outputs) {
    Shape extents;
    for (const Expr& output : outputs) {
        const std::optional<IndexFunction> function = IndexFunction::compile(output, indices);
        std::int64_t largest = 0;
        const auto notNegative = [&](const Shape& index) {
            const std::int64_t value = (*function)(index);
            largest = std::max(largest, value);
            return value >= 0;
        };
        if (!function || !holdsEverywhere(shape, notNegative)) {
            return std::nullopt;
        }
        extents.push_back(largest + 1);
    }
    return extents;
}

std::optional<Layout> fitSharedLayout(const Shape& shape, const std::vector<Var>& indices, const Exprs& outputs) {
    const std::optional<IndexFunction> position = flattened(shape, indices, outputs);
    if (!position) {
        return std::nullopt;
    }
    const PointFunction offsetAt = [&](const Shape& index) { return (*position)(index); };
    const std::optional<Layout> plain = fitOffsets(shape, offsetAt, {});
    return plain ? plain : fitOffsets(shape, offsetAt, guessSwizzles(shape, offsetAt));
}

std::optional<Layout> fitFragmentLayout(const Shape& shape, const FragmentFunction& function) {
    // The replica number is fitted as one more dimension.
    std::vector<Var> inputs = function.indices;
    inputs.push_back(function.replica ? function.replica : makeVar("replica"));
    Shape domain = shape;
    domain.push_back(function.replicas);
    const std::optional<IndexFunction> thread = IndexFunction::compile(function.thread, inputs);
    const std::optional<IndexFunction> reg = flattened(domain, inputs, function.reg);
    if (!thread || !reg) {
        return std::nullopt;
    }
    const bool numbersRegisters = function.reg.empty();
    std::int64_t registers = 1;
    std::vector<Digit> digits;
    for (int dim = static_cast<int>(shape.size()); dim >= 0; --dim) {
        const auto along = [&](std::int64_t value) {
            const Shape index = pointOn(domain.size(), dim, value);
            return Shape{(*thread)(index), (*reg)(index)};
        };
        for (const auto& [divisor, radix, step] : guessStretches(domain[dim], along)) {
            Digit digit{dim == std::ssize(shape) ? replicaDim : dim, divisor, radix, Axis::Thread, step[0]};
            if (step[0] == 0 && digit.dim != replicaDim) {
                digit.axis = Axis::Register;
                digit.stride = numbersRegisters ? std::exchange(registers, registers * radix) : step[1];
            }
            digits.push_back(digit);
        }
    }
    std::optional<Layout> layout =
        tryLayout(shape, std::move(digits), {}, static_cast<int>((*thread)(Shape(domain.size()))));
    const auto agrees = [&](const Shape& point) {
        const Shape index(point.begin(), point.end() - 1);
        return layout->coordinate(Axis::Thread, index, point.back()) == (*thread)(point) &&
               (numbersRegisters || layout->coordinate(Axis::Register, index) == (*reg)(point));
    };
    return layout && holdsEverywhere(domain, agrees) ? layout : std::nullopt;
}

std::optional<Collision> firstCollision(const Shape& shape, const std::vector<Var>& indices, const Exprs& outputs) {
    std::vector<IndexFunction> functions;
    for (const Expr& output : outputs) {
        std::optional<IndexFunction> function = IndexFunction::compile(output, indices);
        if (!function) {
            return std::nullopt;
        }
        functions.push_back(std::move(*function));
    }
    std::map<Shape, Shape> taken;
    std::optional<Collision> collision;
    holdsEverywhere(shape, [&](const Shape& index) {
        Shape place;
        for (const IndexFunction& function : functions) {
            place.push_back(function(index));
        }
        const auto [entry, isNew] = taken.emplace(place, index);
        if (!isNew) {
            collision = Collision{entry->second, index, place};
        }
        return isNew;
    });
    return collision;
}

}  // namespace tilescope
