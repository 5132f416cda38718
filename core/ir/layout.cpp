#include "core/ir/layout.h"

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/text.h"

namespace tilescope {
namespace {

void checkCoverage(const Shape& shape, const std::vector<Digit>& digits) {
    for (int dim = replicaDim; dim < std::ssize(shape); ++dim) {
        std::int64_t covered = 1;
        for (const Digit& digit : digits) {
            if (digit.dim == dim) {
                if (digit.divisor != covered) {
                    fail("layout", {}, "the digits of dimension {} overlap or leave a gap at {}", dim, covered);
                }
                covered *= digit.radix;
            }
        }
        if (dim != replicaDim && covered < shape[dim]) {
            fail("layout", {}, "the digits of dimension {} cover {} of its {} indices", dim, covered, shape[dim]);
        }
    }
}

void checkStrides(std::vector<Digit> digits) {
    std::ranges::sort(digits, {}, [](const Digit& digit) { return std::pair(digit.axis, digit.stride); });
    std::int64_t span = 1;
    for (std::size_t i = 0; i < digits.size(); ++i) {
        if (i > 0 && digits[i].axis != digits[i - 1].axis) {
            span = 1;
        }
        if (digits[i].stride < span) {
            fail("layout", {}, "two elements share a place: a {} stride of {} falls inside digits that span {}",
                 nameOf(digits[i].axis), digits[i].stride, span);
        }
        span += (digits[i].radix - 1) * digits[i].stride;
    }
}

/// Replicas have no order of their own, so they are numbered by where they lie.
void renumberReplicas(std::vector<Digit>& digits) {
    const auto end = std::ranges::find_if(digits, [](const Digit& digit) { return digit.dim != replicaDim; });
    std::ranges::sort(digits.begin(), end, {}, [](const Digit& digit) { return std::pair(digit.axis, digit.stride); });
    std::int64_t divisor = 1;
    for (auto digit = digits.begin(); digit != end; ++digit) {
        digit->divisor = divisor;
        divisor *= digit->radix;
    }
}

std::vector<Digit> mergeNeighbours(const std::vector<Digit>& digits) {
    std::vector<Digit> merged;
    for (const Digit& digit : digits) {
        if (!merged.empty() && merged.back().dim == digit.dim && merged.back().axis == digit.axis &&
            merged.back().stride * merged.back().radix == digit.stride) {
            merged.back().radix *= digit.radix;
        } else {
            merged.push_back(digit);
        }
    }
    return merged;
}

}  // namespace

Layout::Layout(Shape shape, std::vector<Digit> digits, std::vector<Swizzle> swizzles, int firstThread)
    : m_shape(std::move(shape)), m_swizzles(std::move(swizzles)), m_firstThread(firstThread) {
    std::erase_if(digits, [](const Digit& digit) { return digit.radix == 1; });
    std::erase_if(m_swizzles, [](const Swizzle& swizzle) { return swizzle.bits == 0; });
    for (const Digit& digit : digits) {
        if (digit.dim < replicaDim || digit.dim >= std::ssize(m_shape) || digit.radix < 1) {
            fail("layout", {}, "a digit of radix {} in dimension {} does not suit the shape {}", digit.radix, digit.dim,
                 toString(m_shape));
        }
    }
    for (const Swizzle& swizzle : m_swizzles) {
        if (swizzle.bits < 0 || swizzle.to < 0 || swizzle.from <= swizzle.to || swizzle.from + swizzle.bits > 31) {
            fail("layout", {}, "a swizzle must XOR higher bits into lower ones, not {} bits from {} into {}",
                 swizzle.bits, swizzle.from, swizzle.to);
        }
    }
    std::ranges::sort(digits, {}, [](const Digit& digit) { return std::pair(digit.dim, digit.divisor); });
    renumberReplicas(digits);
    checkCoverage(m_shape, digits);
    checkStrides(digits);
    m_digits = mergeNeighbours(digits);
}

Layout Layout::rowMajor(const Shape& shape, Axis axis) {
    std::vector<Digit> digits;
    std::int64_t stride = 1;
    for (int dim = static_cast<int>(shape.size()) - 1; dim >= 0; --dim) {
        digits.push_back({dim, 1, shape[dim], axis, stride});
        stride *= shape[dim];
    }
    return {shape, std::move(digits)};
}

std::int64_t Layout::extent(Axis axis) const {
    std::int64_t last = 0;
    for (const Digit& digit : m_digits) {
        last += digit.axis == axis ? (digit.radix - 1) * digit.stride : 0;
    }
    if (axis == Axis::Offset) {
        for (const Swizzle& swizzle : m_swizzles) {
            last |= (std::int64_t{1} << (swizzle.to + swizzle.bits)) - 1;  // the last chunk may be swapped upwards
        }
    }
    return last + 1;
}

std::int64_t Layout::replicas() const {
    std::int64_t count = 1;
    for (const Digit& digit : m_digits) {
        count *= digit.dim == replicaDim ? digit.radix : 1;
    }
    return count;
}

std::int64_t Layout::coordinate(Axis axis, const Shape& index, std::int64_t replica) const {
    std::int64_t sum = axis == Axis::Thread ? m_firstThread : 0;
    for (const Digit& digit : m_digits) {
        if (digit.axis == axis) {
            sum += (digit.dim == replicaDim ? replica : index[digit.dim]) / digit.divisor % digit.radix * digit.stride;
        }
    }
    if (axis == Axis::Offset) {
        for (const Swizzle& swizzle : m_swizzles) {
            sum ^= (sum >> swizzle.from & ((1 << swizzle.bits) - 1)) << swizzle.to;
        }
    }
    return sum;
}

Expr Layout::coordinateExpr(Axis axis, const Exprs& index, const Expr& replica) const {
    std::vector<std::pair<std::int64_t, Expr>> terms;
    for (std::size_t i = 0; i < m_digits.size(); ++i) {
        const Digit& digit = m_digits[i];
        if (digit.axis == axis) {
            // The highest digit needs no modulo, and without one an index out of range stays out of range.
            const bool highest = i + 1 == m_digits.size() || m_digits[i + 1].dim != digit.dim;
            const Expr upper = cast(DType::Int32, digit.dim == replicaDim ? replica : index[digit.dim]) / digit.divisor;
            terms.emplace_back(digit.stride, (highest ? upper : upper % digit.radix) * digit.stride);
        }
    }
    std::ranges::sort(terms, std::greater(), [](const auto& term) { return term.first; });
    Expr sum = 0;
    for (const auto& term : terms) {
        sum = sum + term.second;
    }
    if (axis == Axis::Offset) {
        for (const Swizzle& swizzle : m_swizzles) {
            sum = sum ^ (sum / (1 << swizzle.from) % (1 << swizzle.bits) * (1 << swizzle.to));
        }
    }
    return axis == Axis::Thread ? sum + m_firstThread : sum;
}

std::optional<Layout> tryLayout(const Shape& shape, std::vector<Digit> digits, std::vector<Swizzle> swizzles,
                                int firstThread) {
    if (firstThread < 0 || std::ranges::any_of(digits, [](const Digit& digit) { return digit.stride <= 0; })) {
        return std::nullopt;
    }
    try {
        return Layout(shape, std::move(digits), std::move(swizzles), firstThread);
    } catch (const CompileError&) {
        return std::nullopt;  // the constructor is where the rules are written down
    }
}

std::string_view nameOf(Axis axis) {
    constexpr std::string_view names[] = {"thread", "register", "offset", "lane", "column"};
    return names[static_cast<int>(axis)];
}

}  // namespace tilescope
