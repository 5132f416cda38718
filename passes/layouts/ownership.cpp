#include "passes/layouts/ownership.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "core/layout/algebra.h"
#include "core/layout/fit.h"
#include "core/layout/inverse.h"
#include "core/system/integers.h"

namespace tilescope {
namespace {

using Offsets = std::set<std::int64_t>;

bool hasDigit(const Layout& layout, const std::vector<int>& dims, Axis axis) {
    return std::ranges::any_of(layout.digits(), [&](const Digit& digit) {
        return digit.axis == axis && std::ranges::find(dims, digit.dim) != dims.end();
    });
}

/// The threads of an element's replicas, counted from its first.
Offsets replicaOffsets(const Layout& layout) {
    const Shape origin(layout.shape().size());
    Offsets offsets;
    for (std::int64_t replica = 0; replica < layout.replicas(); ++replica) {
        offsets.insert(layout.coordinate(Axis::Thread, origin, replica) - layout.firstThread());
    }
    return offsets;
}

/// Sets the group's dimensions of `element`. False if it is outside the fragment, where only a guarded access can be.
bool locate(const IndexGroup& group, const Shape& inputs, const Shape& fragmentShape, Shape& element) {
    bool inside = true;
    for (std::size_t i = 0; i < group.indices.size(); ++i) {
        const int dim = group.fragmentDims[i];
        element[dim] = group.indices[i](inputs);
        inside = inside && element[dim] >= 0 && element[dim] < fragmentShape[dim];
    }
    return inside;
}

/// The iteration along `dim` that the loop's first thread runs at the same step as `value`.
std::int64_t onFirstThread(const Layout& loop, int dim, std::int64_t value) {
    std::int64_t result = 0;
    for (const Digit& digit : loop.digits()) {
        if (digit.dim == dim && digit.axis == Axis::Register) {
            result += value / digit.divisor % digit.radix * digit.divisor;
        }
    }
    return result;
}

/// Every distance from an element's first owner to the first thread that runs its iteration, as far as this group's
/// dimensions go. It stops once there are more than `limit`.
Offsets threadDistances(const IndexGroup& group, const Layout& loop, const Layout& fragment, std::size_t limit,
                        bool& sameRegister) {
    Offsets distances;
    Shape iteration(loop.shape().size());
    Shape element(fragment.shape().size());
    Shape point(group.extents.size());
    Shape inputs(point.size());
    do {
        std::ranges::transform(point, group.first, inputs.begin(), std::plus{});
        if (!locate(group, inputs, fragment.shape(), element)) {
            continue;
        }
        for (std::size_t i = 0; i < group.siteDims.size(); ++i) {
            iteration[group.siteDims[i]] = inputs[i];
            inputs[i] = onFirstThread(loop, group.siteDims[i], inputs[i]);
        }
        distances.insert(loop.coordinate(Axis::Thread, iteration) - loop.firstThread() -
                         (fragment.coordinate(Axis::Thread, element) - fragment.firstThread()));
        const std::int64_t reg = fragment.coordinate(Axis::Register, element);
        sameRegister = sameRegister && locate(group, inputs, fragment.shape(), element) &&
                       fragment.coordinate(Axis::Register, element) == reg;
    } while (distances.size() <= limit && nextIndex(point, group.extents));
    return distances;
}

/// The element accessed where the site's variable `dim` is `value` and every other variable has its first value.
Shape elementAlong(const FragmentAccess& access, int dim, std::int64_t value) {
    Shape element(access.indices.size());
    for (const IndexGroup& group : access.groups) {
        Shape inputs = group.first;
        if (const auto found = std::ranges::find(group.siteDims, dim); found != group.siteDims.end()) {
            inputs[found - group.siteDims.begin()] = value;
        }
        for (std::size_t i = 0; i < group.indices.size(); ++i) {
            element[group.fragmentDims[i]] = std::max<std::int64_t>(group.indices[i](inputs), 0);
        }
    }
    return element;
}

/// Numbers the register digits in the order of their strides, which until now were only ranks.
void numberRegisters(std::vector<Digit>& digits) {
    std::ranges::sort(digits, {},
                      [](const Digit& digit) { return std::tuple(digit.stride, -digit.dim, digit.divisor); });
    std::int64_t stride = 1;
    for (Digit& digit : digits) {
        if (digit.axis == Axis::Register) {
            digit.stride = std::exchange(stride, stride * digit.radix);
        }
    }
}

constexpr std::int64_t firstRank = 0;
constexpr std::int64_t lastRank = std::numeric_limits<std::int64_t>::max();

/// Turns as much of `broadcast`, a run of iterations that share an element, into threads as there are replicas left.
void spreadOver(std::vector<Digit>& replicas, Digit broadcast, std::int64_t width, std::vector<Digit>& digits) {
    std::int64_t threads = 1;
    for (const Digit& replica : replicas) {
        threads *= replica.radix;
    }
    width = std::gcd(width, broadcast.radix / std::gcd(broadcast.radix, threads));
    const auto take = [&](std::int64_t radix, Axis axis, std::int64_t stride) {
        digits.push_back({broadcast.dim, broadcast.divisor, radix, axis, stride});
        broadcast.divisor *= radix;
        broadcast.radix /= radix;
    };
    take(width, Axis::Register, firstRank);
    for (Digit& replica : replicas) {
        const std::int64_t radix = std::gcd(broadcast.radix, replica.radix);
        take(radix, Axis::Thread, replica.stride);
        replica.stride *= radix;
        replica.radix /= radix;
    }
    take(broadcast.radix, Axis::Register, lastRank);
}

/// Puts what the digits of `dim` leave out into registers. False if they overlap.
bool fillGaps(std::vector<Digit>& digits, int dim, const Shape& shape) {
    std::vector<Digit> own;
    std::ranges::copy_if(digits, std::back_inserter(own), [&](const Digit& digit) { return digit.dim == dim; });
    std::ranges::sort(own, {}, &Digit::divisor);
    std::int64_t covered = 1;
    const auto fillUpTo = [&](std::int64_t end) {
        const bool contiguous = covered == 1 && dim + 1 == std::ssize(shape);
        digits.push_back({dim, covered, divideUp(end, covered), Axis::Register, contiguous ? firstRank : lastRank});
    };
    for (const Digit& digit : own) {
        if (digit.divisor % covered != 0) {
            return false;
        }
        fillUpTo(digit.divisor);
        covered = digit.divisor * digit.radix;
    }
    fillUpTo(shape[dim]);
    return true;
}

std::vector<Digit> replicaDigits(const Layout& layout) {
    std::vector<Digit> digits = layout.digits();
    std::erase_if(digits, [](const Digit& digit) { return digit.dim != replicaDim; });
    return digits;
}

}  // namespace

bool isAlike(const FragmentAccess& access, const Layout& loop, const Layout& fragment) {
    return access.isIdentity && (loop == fragment || reshape(fragment, loop.shape()) == loop);
}

Ownership prove(const FragmentAccess& access, const Layout& loop, const Layout& fragment) {
    if (isAlike(access, loop, fragment)) {
        return {true, true, true};
    }
    if (hasDigit(fragment, access.opaqueDims, Axis::Thread) ||
        (access.writes && loop.replicas() != fragment.replicas())) {
        return {};
    }
    const Offsets owners = replicaOffsets(fragment);
    bool sameRegister = !hasDigit(fragment, access.opaqueDims, Axis::Register);
    // The threads that run an iteration, counted from the first owner of its element, over all iterations.
    Offsets runners;
    for (const std::int64_t offset : replicaOffsets(loop)) {
        runners.insert(offset + loop.firstThread() - fragment.firstThread());
    }
    for (const IndexGroup& group : access.groups) {
        Offsets sums;
        for (const std::int64_t distance : threadDistances(group, loop, fragment, owners.size(), sameRegister)) {
            for (const std::int64_t runner : runners) {
                sums.insert(runner + distance);
            }
            if (sums.size() > owners.size()) {
                return {};
            }
        }
        runners = std::move(sums);
    }
    // A write has as many runners in each iteration as there are owners, so being among them is being all of them.
    if (!std::ranges::includes(owners, runners)) {
        return {};
    }
    return {true, sameRegister, sameRegister && !hasDigit(fragment, access.runTimeDims, Axis::Register)};
}

std::optional<Layout> loopLayoutFor(const Site& site, const FragmentAccess& access, const Layout& fragment,
                                    bool spread) {
    if (access.isIdentity) {
        return reshape(fragment, *site.shape);
    }
    std::vector<Digit> digits;
    std::vector<Digit> replicas = replicaDigits(fragment);
    for (const int dim : site.pattern.dimOrder) {
        const auto place = [&](std::int64_t value) {
            const Shape element = elementAlong(access, dim, value);
            return Shape{fragment.coordinate(Axis::Thread, element), fragment.coordinate(Axis::Register, element)};
        };
        for (const auto& [divisor, radix, step] : guessStretches((*site.shape)[dim], place)) {
            if (step[0] != 0) {
                digits.push_back({dim, divisor, radix, Axis::Thread, step[0]});
            } else if (step[1] != 0 || !spread) {
                digits.push_back({dim, divisor, radix, Axis::Register, std::abs(step[1])});
            } else {
                const bool contiguous = dim == site.pattern.dimOrder[0] && divisor == 1;
                spreadOver(replicas, {dim, divisor, radix}, contiguous ? site.pattern.width : 1, digits);
            }
        }
    }
    digits.insert(digits.end(), replicas.begin(), replicas.end());
    numberRegisters(digits);
    const auto firstThread = static_cast<int>(fragment.coordinate(Axis::Thread, elementAlong(access, -1, 0)));
    return tryLayout(*site.shape, std::move(digits), {}, firstThread);
}

std::optional<Layout> fragmentLayoutFor(const FragmentAccess& access, const Layout& loop) {
    if (access.isIdentity) {
        return reshape(loop, shapeOf(access.fragment));
    }
    const Shape shape = shapeOf(access.fragment);
    const int rank = static_cast<int>(shape.size());
    std::vector<Digit> digits = replicaDigits(loop);
    for (int loopDim = 0; loopDim < std::ssize(loop.shape()); ++loopDim) {
        Shape iteration(loop.shape().size());
        const auto elementAndPlace = [&](std::int64_t value) {
            iteration[loopDim] = value;
            Shape result = elementAlong(access, loopDim, value);
            result.push_back(loop.coordinate(Axis::Thread, iteration));
            result.push_back(loop.coordinate(Axis::Register, iteration));
            return result;
        };
        for (const auto& [divisor, radix, step] : guessStretches(loop.shape()[loopDim], elementAndPlace)) {
            const bool onThreads = step[rank] != 0;
            const auto moved = std::find_if(step.begin(), step.begin() + rank, [](auto value) { return value != 0; });
            const auto dim = static_cast<int>(moved - step.begin());
            if (dim < rank) {
                digits.push_back({dim, std::abs(*moved), radix, onThreads ? Axis::Thread : Axis::Register,
                                  step[onThreads ? rank : rank + 1]});
            } else if (onThreads) {
                digits.push_back({replicaDim, 1, radix, Axis::Thread, step[rank]});
            }
        }
    }
    for (int dim = 0; dim < rank; ++dim) {
        if (!fillGaps(digits, dim, shape)) {
            return std::nullopt;
        }
    }
    numberRegisters(digits);
    return tryLayout(shape, std::move(digits), {}, loop.firstThread());
}

bool isWithin(const Layout& layout, ThreadRange role) {
    return layout.firstThread() >= role.begin && layout.firstThread() + layout.extent(Axis::Thread) <= role.end;
}

}  // namespace tilescope
