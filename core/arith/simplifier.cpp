#include "core/arith/simplifier.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "core/ir/fold.h"

namespace tilescope {
namespace {

using enum ExprKind;

/// The positive constant that `expr` divides by, if it is of that kind.
std::optional<std::int64_t> divisorOf(const Expr& expr, ExprKind kind) {
    return expr->kind == kind && asInt(expr->args[1]) > 0 ? asInt(expr->args[1]) : std::nullopt;
}

bool productFits(DType type, std::int64_t a, std::int64_t b) {
    std::int64_t product = 0;
    return !__builtin_mul_overflow(a, b, &product) && wrapTo(type, product) == product;
}

/// An atom seen as `number / divisor % radix`; a radix of 0 means no modulo.
struct DigitOf {
    Expr number;
    std::int64_t divisor = 1;
    std::int64_t radix = 0;

    explicit DigitOf(Expr atom) : number(std::move(atom)) {
        if (const auto modulus = divisorOf(number, FloorMod)) {
            radix = *modulus;
            number = Expr(number->args[0]);
        }
        if (const auto by = divisorOf(number, FloorDiv)) {
            divisor = *by;
            number = Expr(number->args[0]);
        }
    }
};

/// The proper divisors of `divisor` that it shares with the factors of `sum`, largest first.
std::vector<std::int64_t> sharedUnits(const Linear& sum, std::int64_t divisor) {
    std::vector<std::int64_t> units;
    for (const Term& term : sum.terms) {
        const std::int64_t unit = std::gcd(term.factor, divisor);
        if (unit > 1 && unit < divisor) {
            units.push_back(unit);
        }
    }
    std::ranges::sort(units, std::greater());
    return units;
}

}  // namespace

std::optional<std::pair<Linear, Linear>> Simplifier::splitAt(const Linear& linear, std::int64_t unit) const {
    auto [high, low] = linear.split(unit);
    const Interval range = bounds(low);
    if (range.min == Interval::noMin || range.max == Interval::noMax ||
        floorDiv(range.min, unit) != floorDiv(range.max, unit) ||
        !productFits(linear.type, floorDiv(range.min, unit), unit)) {
        return std::nullopt;
    }
    high.constant = floorDiv(range.min, unit);
    low.constant -= high.constant * unit;
    return std::pair(std::move(high), std::move(low));
}

Expr Simplifier::sum(Linear linear) {
    // x / a % b + x / (a * b) % c * b  ->  x / a % (b * c)
    for (const Term& lowTerm : linear.terms) {
        const DigitOf low(lowTerm.atom);
        for (const Term& highTerm : linear.terms) {
            const DigitOf high(highTerm.atom);
            const bool adjacent = low.radix > 1 && productFits(linear.type, low.divisor, low.radix) &&
                                  productFits(linear.type, lowTerm.factor, low.radix) &&
                                  productFits(linear.type, high.radix, low.radix) &&
                                  high.divisor == low.divisor * low.radix &&
                                  highTerm.factor == lowTerm.factor * low.radix;
            if (adjacent && same(low.number, high.number)) {
                const Expr upper = quotient(low.number, low.divisor);
                Linear merged = linear;
                merged.add(lowTerm.atom, -lowTerm.factor);
                merged.add(highTerm.atom, -highTerm.factor);
                merged.add(high.radix == 0 ? upper : remainder(upper, low.radix * high.radix), lowTerm.factor);
                return merged.terms.size() < linear.terms.size() ? sum(std::move(merged)) : merged.toExpr();
            }
        }
    }
    return linear.toExpr();
}

Expr Simplifier::quotient(const Expr& dividend, std::int64_t divisor) {
    const Linear linear = Linear::of(dividend);
    // (a * c + b) / c  ->  a,  where 0 <= b < c
    if (const auto parts = splitAt(linear, divisor)) {
        return sum(parts->first);
    }
    // (a * c + b) / c  ->  a + b / c
    auto [whole, rest] = linear.split(divisor);
    if (rest.constant % divisor == 0) {
        whole.constant = std::exchange(rest.constant, 0) / divisor;
    }
    const Expr left = rest.toExpr();
    const auto plusWhole = [&, &whole = whole](const Expr& part) {
        whole.add(part, 1);
        return sum(whole);
    };
    // (a * u + b) / (u * c)  ->  a / c,  where 0 <= b < u
    for (const std::int64_t unit : sharedUnits(rest, divisor)) {
        if (const auto parts = splitAt(rest, unit)) {
            return plusWhole(quotient(parts->first.toExpr(), divisor / unit));
        }
    }
    // x / a / c  ->  x / (a * c)
    if (const auto inner = divisorOf(left, FloorDiv); inner && productFits(linear.type, *inner, divisor)) {
        return plusWhole(quotient(left->args[0], *inner * divisor));
    }
    // x % (a * c) / c  ->  x / c % a
    if (const auto modulus = divisorOf(left, FloorMod); modulus && *modulus % divisor == 0) {
        return plusWhole(remainder(quotient(left->args[0], divisor), *modulus / divisor));
    }
    return plusWhole(left / intImm(linear.type, divisor));
}

Expr Simplifier::remainder(const Expr& dividend, std::int64_t divisor) {
    // x % (a * c) % c  ->  x % c
    if (const auto modulus = divisorOf(dividend, FloorMod); modulus && *modulus % divisor == 0) {
        return remainder(dividend->args[0], divisor);
    }
    const Linear linear = Linear::of(dividend);
    Linear rest{.type = linear.type, .constant = linear.constant % divisor};
    for (const auto& [atom, factor] : linear.terms) {
        const std::int64_t needed = divisor / std::gcd(factor, divisor);
        // (a * c + b) % c  ->  b % c
        if (needed > 1 && knownFactor(atom) % needed != 0) {
            rest.terms.push_back({atom, factor});
        }
    }
    // b % c  ->  b,  where 0 <= b < c
    if (const auto parts = splitAt(rest, divisor)) {
        return sum(parts->second);
    }
    // (a * u + b) % (u * c)  ->  a % c * u + b,  where 0 <= b < u
    for (const std::int64_t unit : sharedUnits(rest, divisor)) {
        if (auto parts = splitAt(rest, unit)) {
            parts->second.add(remainder(parts->first.toExpr(), divisor / unit), unit);
            return sum(parts->second);
        }
    }
    // Dropping terms may have left one that the rules above can take further.
    const Expr left = rest.toExpr();
    return rest.terms.size() < linear.terms.size() || rest.constant != linear.constant
               ? remainder(left, divisor)
               : left % intImm(linear.type, divisor);
}

Expr Simplifier::division(const Expr& expr) {
    const Expr& a = expr->args[0];
    const Expr& b = expr->args[1];
    const bool wantsQuotient = expr->kind == FloorDiv || expr->kind == TruncDiv;
    if (expr->kind == TruncDiv || expr->kind == TruncMod) {
        const bool agreesWithFloor = bounds(b).min >= 0 && tightBounds(a).min >= 0;
        return agreesWithFloor ? applyRules(binary(wantsQuotient ? FloorDiv : FloorMod, a, b)) : expr;
    }
    if (asInt(b) > 0) {
        return wantsQuotient ? quotient(a, b->intValue) : remainder(a, b->intValue);
    }
    if (bounds(a).min >= 0 && decide(Lt, a, b) == true) {
        return wantsQuotient ? intImm(expr->type, 0) : a;
    }
    return expr;
}

/// A swizzle changes a few bits in the middle of an offset. Moving the other terms out of the XOR lets the
/// CUDA compiler fold them into the instruction's immediate offset.
Expr Simplifier::exclusiveOr(const Expr& expr) {
    const Expr& mask = expr->args[1];
    const Interval range = bounds(mask);
    if (!range.within(0, (1 << 29) - 1)) {
        return expr;
    }
    const auto above = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(range.max) + 1));
    const std::int64_t below = std::gcd(knownFactor(mask), above);

    // (a * above + b) ^ mask  ->  a * above + (b ^ mask)
    auto [high, middle] = Linear::of(expr->args[0]).split(above);
    Linear result{.type = expr->type, .constant = middle.constant - floorMod(middle.constant, above)};
    middle.constant = floorMod(middle.constant, above);
    result.add(high.toExpr(), above);
    // (a * below + b) ^ mask  ->  (a * below ^ mask) + b,  where 0 <= b < below
    if (const auto parts = splitAt(middle, below); parts && below > 1) {
        result.add(parts->second.toExpr(), 1);
        middle = Linear{.type = expr->type};
        middle.add(parts->first.toExpr(), below);
    }
    result.add(middle.toExpr() ^ mask, 1);
    return sum(result);
}

std::optional<bool> Simplifier::decide(ExprKind kind, const Expr& a, const Expr& b) {
    Interval left = bounds(a);
    Interval right = bounds(b);
    if (Linear::suits(a->type)) {
        Linear difference = Linear::of(a);
        difference.add(b, -1);
        const std::int64_t limit = -std::exchange(difference.constant, 0);
        left = tightBounds(difference.toExpr());
        right = {limit, limit};
    }
    if (kind == Gt || kind == Le) {
        std::swap(left, right);
    }
    const bool less = left.max < right.min;
    if (kind == Eq || kind == Ne) {
        const bool equal = left.min == left.max && left == right;
        const bool unequal = less || left.min > right.max;
        return equal || unequal ? std::optional(equal == (kind == Eq)) : std::nullopt;
    }
    const bool notLess = left.min >= right.max;
    return less || notLess ? std::optional(less == (kind == Lt || kind == Gt)) : std::nullopt;
}

Expr Simplifier::applyRules(const Expr& expr) {
    const Exprs& args = expr->args;
    if (isComparison(expr->kind)) {
        const auto outcome = isFloat(args[0]->type) ? std::nullopt : decide(expr->kind, args[0], args[1]);
        return outcome ? boolImm(*outcome) : expr;
    }
    if (expr->kind == Variable && !isFloat(expr->type)) {
        const Interval range = bounds(expr);
        return range.min == range.max ? intImm(expr->type, range.min) : expr;
    }
    if (expr->kind == Select && same(args[1], args[2])) {
        return args[1];
    }
    if (!Linear::suits(expr->type)) {
        return expr;
    }
    switch (expr->kind) {
        case Add:
        case Sub:
        case Mul:
        case Neg: return sum(Linear::of(expr));
        case FloorDiv:
        case FloorMod:
        case TruncDiv:
        case TruncMod: return division(expr);
        case BitXor: return exclusiveOr(expr);
        case Min:
        case Max:
            for (const int side : {0, 1}) {
                if (decide(expr->kind == Min ? Le : Ge, args[side], args[1 - side]) == true) {
                    return args[side];
                }
            }
            return expr;
        case Cast:  // int32(int64(x))  ->  x
            return args[0]->kind == Cast && args[0]->type == DType::Int64 && args[0]->args[0]->type == expr->type
                       ? args[0]->args[0]
                       : expr;
        default: return expr;
    }
}

Expr Simplifier::simplifyAssuming(const Expr& expr, const Expr& condition) {
    const std::size_t known = m_facts.size();
    assume(condition);
    Expr result = simplify(expr);
    m_facts.resize(known);
    return result;
}

Expr Simplifier::simplify(const Expr& expr) {
    if (expr->args.empty()) {
        return expr->kind == Variable ? applyRules(expr) : expr;
    }
    Exprs args = expr->args;
    const bool lazy = expr->kind == Select || expr->kind == And || expr->kind == Or;
    for (std::size_t i = 0; i < args.size(); ++i) {
        if (lazy && i > 0) {
            args[i] = simplifyAssuming(args[i], i == 2 || expr->kind == Or ? negate(args[0]) : args[0]);
        } else {
            args[i] = simplify(args[i]);
        }
    }
    Expr result = applyRules(withArgs(expr, std::move(args)));
    return same(result, expr) ? expr : result;
}

}  // namespace tilescope
