#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "core/arith/simplifier.h"
#include "core/ir/fold.h"

namespace tilescope {
namespace {

using enum ExprKind;

// Ends are computed in 128 bits, where "no bound" is a number far beyond any other.
__extension__ using Wide = __int128;

constexpr int maxSubstitutions = 3;

Wide widen(std::int64_t end) {
    constexpr Wide infinity = Wide{1} << 100;
    return end == Interval::noMin ? -infinity : end == Interval::noMax ? infinity : end;
}

Interval narrow(Wide min, Wide max) {
    const auto fits = [](Wide end) { return end > Interval::noMin && end < Interval::noMax; };
    return {fits(min) ? static_cast<std::int64_t>(min) : Interval::noMin,
            fits(max) ? static_cast<std::int64_t>(max) : Interval::noMax};
}

Interval operator+(Interval a, Interval b) {
    return narrow(widen(a.min) + widen(b.min), widen(a.max) + widen(b.max));
}

Interval operator*(Interval a, Interval b) {
    const auto [min, max] =
        std::minmax({Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min, Wide{a.max} * b.max});
    // -noMax is the one product of an open end that looks like a bound.
    return narrow(min == -Interval::noMax ? min - 1 : min, max);
}

Interval exactly(std::int64_t value) {
    return {value, value};
}

Interval intersect(Interval a, Interval b) {
    return {std::max(a.min, b.min), std::min(a.max, b.max)};
}

Interval rangeOfType(DType type) {
    if (isFloat(type) || bytesOf(type) >= 8) {
        return {};
    }
    const std::int64_t count = type == DType::Bool ? 2 : std::int64_t{1} << bitsOf(type);
    return isSigned(type) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Interval divideBounds(Interval a, Interval b) {
    if (b.min <= 0) {
        return a.min >= 0 && b.min == 0 ? Interval{0, a.max} : Interval{};
    }
    return {a.min == Interval::noMin ? a.min : floorDiv(a.min, a.min < 0 ? b.min : b.max),
            a.max == Interval::noMax ? a.max : floorDiv(a.max, a.max < 0 ? b.max : b.min)};
}

Interval moduloBounds(Interval a, Interval b) {
    if (b.min < 0) {
        return {};
    }
    const std::int64_t below = b.max == Interval::noMax ? b.max : std::max<std::int64_t>(b.max - 1, 0);
    return {0, a.min >= 0 ? std::min(a.max, below) : below};
}

Interval binaryBounds(ExprKind kind, Interval a, Interval b) {
    const bool natural = a.min >= 0 && b.min >= 0;
    const bool knownShift = b.within(0, 62);
    const auto powers = [&] { return Interval{std::int64_t{1} << b.min, std::int64_t{1} << b.max}; };
    switch (kind) {
        case Add: return a + b;
        case Sub: return a + b * exactly(-1);
        case Mul: return a * b;
        case FloorDiv: return divideBounds(a, b);
        case FloorMod: return moduloBounds(a, b);
        case TruncDiv: return natural ? divideBounds(a, b) : Interval{};
        case TruncMod: return natural ? moduloBounds(a, b) : Interval{};
        case Min: return {std::min(a.min, b.min), std::min(a.max, b.max)};
        case Max: return {std::max(a.min, b.min), std::max(a.max, b.max)};
        case Shl: return knownShift ? a * powers() : Interval{};
        case Shr: return knownShift ? divideBounds(a, powers()) : Interval{};
        case BitAnd:
            if (natural) {
                return {0, std::min(a.max, b.max)};
            }
            return a.min >= 0 ? Interval{0, a.max} : b.min >= 0 ? Interval{0, b.max} : Interval{};
        case BitOr:
        case BitXor: {
            const int bits = std::bit_width(static_cast<std::uint64_t>(std::max(a.max, b.max)));
            return natural ? narrow(0, (Wide{1} << bits) - 1) : Interval{};
        }
        default: return {};
    }
}

bool isSum(const Expr& expr) {
    return Linear::suits(expr->type) &&
           (expr->kind == Add || expr->kind == Sub || expr->kind == Neg || expr->kind == Mul);
}

ExprKind opposite(ExprKind comparison) {
    switch (comparison) {
        case Eq: return Ne;
        case Ne: return Eq;
        case Lt: return Ge;
        case Le: return Gt;
        case Gt: return Le;
        default: return Lt;
    }
}

}  // namespace

Interval Simplifier::atomBounds(const Expr& atom) const {
    const Exprs& args = atom->args;
    const Interval whole = rangeOfType(atom->type);
    if (isFloat(atom->type) || atom->type == DType::UInt64) {
        return {};
    }
    Interval range;
    if (atom->kind == IntImm) {
        range = narrow(atom->intValue, atom->intValue);
    } else if (atom->kind == Variable) {
        const auto found = m_analyzer.m_ranges.find(atom);
        range = found == m_analyzer.m_ranges.end() ? whole : found->second;
    } else if (isBinary(atom->kind) && atom->type != DType::Bool) {
        range = binaryBounds(atom->kind, bounds(args[0]), bounds(args[1]));
    } else if (atom->kind == Select) {
        const Interval a = bounds(args[1]);
        const Interval b = bounds(args[2]);
        range = {std::min(a.min, b.min), std::max(a.max, b.max)};
    } else if (atom->kind == Cast) {
        range = bounds(args[0]);
    } else if (atom->kind == GridDim || atom->kind == SmCount) {
        range = {1, whole.max};
    }
    // Only int32 and int64 arithmetic is taken not to overflow; any other result that leaves its type wraps.
    const bool mayWrap = !Linear::suits(atom->type) || atom->kind == Cast || atom->kind == Shl;
    if (mayWrap &&
        (range.min == Interval::noMin || range.max == Interval::noMax || !range.within(whole.min, whole.max))) {
        range = whole;
    }
    for (const Analyzer::Fact& fact : m_facts) {
        if (same(fact.subject, atom)) {
            range = intersect(range, fact.range);
        }
    }
    range = intersect(range, whole);
    return range.min <= range.max ? range : whole;  // contradictory facts: this code never runs
}

Interval Simplifier::bounds(const Linear& sum) const {
    Interval range = exactly(0);
    for (const Term& term : sum.terms) {
        range = range + atomBounds(term.atom) * exactly(term.factor);
    }
    for (const Analyzer::Fact& fact : m_facts) {
        if (isSum(fact.subject)) {
            if (const int sign = sum.signRelativeTo(Linear::of(fact.subject))) {
                const Interval narrowed = intersect(range, fact.range * exactly(sign));
                range = narrowed.min <= narrowed.max ? narrowed : range;
            }
        }
    }
    return range + exactly(sum.constant);
}

Interval Simplifier::bounds(const Expr& expr) const {
    return isSum(expr) ? bounds(Linear::of(expr)) : atomBounds(expr);
}

/// Tries replacing one term at a time by a symbolic bound on it, which may cancel against another term.
std::int64_t Simplifier::upperBound(const Linear& sum, int depth) {
    std::int64_t best = bounds(sum).max;
    if (depth == 0 || sum.terms.size() < 2) {
        return best;
    }
    for (const auto& [atom, factor] : sum.terms) {
        const auto tryReplacement = [&, &atom = atom, &factor = factor](const Expr& value, std::int64_t scale) {
            Linear replaced = sum;
            replaced.add(atom, -factor);
            replaced.add(cast(sum.type, value), scale);
            best = std::min(best, upperBound(replaced, depth - 1));
        };
        const auto extent = m_analyzer.m_extents.find(atom);
        if (extent != m_analyzer.m_extents.end() && factor > 0) {
            tryReplacement(extent->second - 1, factor);
        } else if (atom->kind == (factor > 0 ? Min : Max)) {
            tryReplacement(atom->args[0], factor);
            tryReplacement(atom->args[1], factor);
        } else if (atom->kind == FloorMod && factor > 0 && !asInt(atom->args[1]) && bounds(atom->args[1]).min >= 0) {
            tryReplacement(atom->args[1] - 1, factor);
        } else if (const auto divisor = atom->kind == FloorDiv ? asInt(atom->args[1]) : std::nullopt;
                   divisor > 0 && factor % *divisor == 0) {
            tryReplacement(atom->args[0] - atom->args[0] % atom->args[1], factor / *divisor);
        }
    }
    return best;
}

Interval Simplifier::tightBounds(const Expr& expr) {
    Interval range = bounds(expr);
    if (!Linear::suits(expr->type) || range.min == range.max) {
        return range;
    }
    const Expr expanded = m_analyzer.expandLets(expr);
    const Linear sum = Linear::of(expanded == expr ? expr : simplify(expanded));
    Linear negated{.type = sum.type};
    negated.add(sum.toExpr(), -1);
    const Interval above{Interval::noMin, upperBound(sum, maxSubstitutions)};
    const Interval below = Interval{Interval::noMin, upperBound(negated, maxSubstitutions)} * exactly(-1);
    const Interval tighter = intersect(range, intersect(above, below));
    return tighter.min <= tighter.max ? tighter : range;
}

std::int64_t Simplifier::knownFactor(const Expr& expr) const {
    constexpr std::int64_t largest = std::int64_t{1} << 31;  // so that a product of two cannot overflow
    const Exprs& args = expr->args;
    const auto capped = [](std::int64_t factor) { return factor > largest ? std::gcd(factor, largest) : factor; };
    std::int64_t factor = 1;
    switch (isInteger(expr->type) ? expr->kind : Load) {
        case IntImm: factor = expr->intValue == Interval::noMin ? largest : std::abs(expr->intValue); break;
        case Variable:
            if (const auto value = m_analyzer.m_values.find(expr); value != m_analyzer.m_values.end()) {
                factor = knownFactor(value->second);
            } else if (atomBounds(expr) == exactly(0)) {
                factor = 0;
            }
            break;
        case Add:
        case Sub:
        case Min:
        case Max:
        case FloorMod:
        case TruncMod: factor = std::gcd(knownFactor(args[0]), knownFactor(args[1])); break;
        case Select: factor = std::gcd(knownFactor(args[1]), knownFactor(args[2])); break;
        case Mul: factor = knownFactor(args[0]) * knownFactor(args[1]); break;
        case Neg:
        case Cast: factor = knownFactor(args[0]); break;
        case FloorDiv:
        case TruncDiv:
            if (const auto divisor = asInt(args[1]); divisor > 0) {
                const std::int64_t dividend = knownFactor(args[0]);
                factor = dividend % *divisor == 0 ? dividend / *divisor : 1;
            }
            break;
        case Shl: factor = knownFactor(args[0]) << std::clamp<std::int64_t>(asInt(args[1]).value_or(0), 0, 31); break;
        case BitAnd:
            factor = std::max(std::gcd(knownFactor(args[0]), largest), std::gcd(knownFactor(args[1]), largest));
            break;
        case BitOr:
        case BitXor: factor = std::gcd(knownFactor(args[0]), knownFactor(args[1])); break;
        default: break;
    }
    // Wrapping and bit operations keep only the powers of two.
    const bool narrows = expr->kind == Cast && bytesOf(expr->type) <= bytesOf(args[0]->type);
    if (!Linear::suits(expr->type) || narrows || (expr->kind >= BitAnd && expr->kind <= Shl)) {
        factor = std::gcd(factor, largest);
    }
    factor = capped(factor);
    for (const Analyzer::Fact& fact : m_facts) {
        if (fact.factor > 1 && same(fact.subject, expr)) {
            factor = capped(std::lcm(factor, capped(fact.factor)));
        }
    }
    return factor;
}

void Simplifier::assumeComparison(ExprKind kind, const Expr& a, const Expr& b) {
    if (!Linear::suits(a->type) || !isPure(a) || !isPure(b)) {
        return;
    }
    if (kind == Eq && a->kind == FloorMod && asInt(a->args[1]) > 0 && isInt(b, 0)) {
        m_facts.push_back({a->args[0], {}, a->args[1]->intValue});
    }
    Linear difference = Linear::of(a - b);
    const std::int64_t limit = -std::exchange(difference.constant, 0);
    Interval range;
    if (kind == Ne) {
        // All that an interval can keep of this is the loss of one of its ends.
        range = bounds(difference);
        range = {range.min + (range.min == limit ? 1 : 0), range.max - (range.max == limit ? 1 : 0)};
    } else {
        range = {kind == Gt                 ? limit + 1
                 : kind == Ge || kind == Eq ? limit
                                            : Interval::noMin,
                 kind == Lt                 ? limit - 1
                 : kind == Le || kind == Eq ? limit
                                            : Interval::noMax};
    }
    if (difference.terms.size() == 1 && difference.terms[0].factor == -1) {
        m_facts.push_back({difference.terms[0].atom, range * exactly(-1)});
    } else if (!difference.terms.empty()) {
        m_facts.push_back({difference.toExpr(), range});
    }
}

void Simplifier::assume(const Expr& condition) {
    const bool negated = condition->kind == Not;
    const Expr& inner = negated ? condition->args[0] : condition;
    const Exprs& args = inner->args;
    if (inner->kind == (negated ? Or : And)) {
        assume(negated ? negate(args[0]) : args[0]);
        assume(negated ? negate(args[1]) : args[1]);
    } else if (isComparison(inner->kind)) {
        const ExprKind kind = negated ? opposite(inner->kind) : inner->kind;
        assumeComparison(kind, args[0], args[1]);
        if (const Expr expanded = m_analyzer.expandLets(inner); expanded != inner && expanded->kind == inner->kind) {
            assumeComparison(kind, simplify(expanded->args[0]), simplify(expanded->args[1]));
        }
    } else if (inner->kind == Variable) {
        m_facts.push_back({inner, exactly(negated ? 0 : 1)});
    }
}

}  // namespace tilescope
