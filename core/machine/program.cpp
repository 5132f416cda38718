#include "core/machine/program.h"

#include <algorithm>
#include <ranges>

#include "core/layout/algebra.h"

namespace tilescope::machine {
namespace {

/// For each index of `dim` below `count`, the sum of its digits, each times `weightOf` its axis.
template <typename Weight>
std::vector<std::int32_t> digitSums(const Layout& layout, int dim, std::int64_t count, const Weight& weightOf) {
    std::vector<std::int32_t> sums(count);
    for (const Digit& digit : layout.digits()) {
        for (std::int64_t index = 0; digit.dim == dim && index < count; ++index) {
            sums[index] += index / digit.divisor % digit.radix * digit.stride * weightOf(digit.axis);
        }
    }
    return sums;
}

template <typename Weight>
std::vector<std::int32_t> elementSums(const Layout& layout, std::int32_t start, const Weight& weightOf) {
    std::vector<std::int32_t> sums{start};
    for (int dim = 0; dim < std::ssize(layout.shape()); ++dim) {
        const std::vector<std::int32_t> inner = digitSums(layout, dim, layout.shape()[dim], weightOf);
        std::vector<std::int32_t> product;
        product.reserve(sums.size() * inner.size());
        for (const std::int32_t outer : sums) {
            for (const std::int32_t term : inner) {
                product.push_back(outer + term);
            }
        }
        sums = std::move(product);
    }
    return sums;
}

}  // namespace

LaneMask lanesIn(ThreadRange threads, int firstThread) {
    const auto below = [&](int thread) {
        return (std::uint64_t{1} << std::clamp(thread - firstThread, 0, warpSize)) - 1;
    };
    return below(threads.end) & ~below(threads.begin);
}

Placement placeInMemory(const Layout& layout, int elementBytes) {
    Placement placement{elementBytes, elementSums(layout, 0, [](Axis axis) { return axis == Axis::Offset ? 1 : 0; })};
    for (std::int32_t& offset : placement.offsets) {
        for (const Swizzle& swizzle : layout.swizzles()) {
            offset ^= (offset >> swizzle.from & ((1 << swizzle.bits) - 1)) << swizzle.to;
        }
        offset *= elementBytes;
    }
    return placement;
}

Placement placeInRegisters(const Layout& layout, int elementBytes, std::int64_t threadStride, int threads) {
    const auto weightOf = [&](Axis axis) { return axis == Axis::Thread ? threadStride : elementBytes; };
    Placement placement{elementBytes, elementSums(layout, layout.firstThread() * threadStride, weightOf),
                        digitSums(layout, replicaDim, layout.replicas(), weightOf), std::vector<std::int32_t>(threads)};
    const std::vector<Digit> digits = digitsOn(layout, Axis::Thread);
    for (int thread = layout.firstThread(); thread < threads; ++thread) {
        // From the highest digit down, since a stride need not be a multiple of the span below it.
        std::int64_t rest = thread - layout.firstThread();
        for (const Digit& digit : std::views::reverse(digits)) {
            const std::int64_t value = rest / digit.stride % digit.radix;
            rest %= digit.stride;
            placement.ownReplica[thread] += digit.dim == replicaDim ? value * digit.stride * threadStride : 0;
        }
    }
    return placement;
}

bool Program::uses(Op op) const {
    return std::ranges::any_of(instructions, [&](const Instruction& instruction) {
        return instruction.action == Action::Call && instruction.op == op;
    });
}

}  // namespace tilescope::machine
