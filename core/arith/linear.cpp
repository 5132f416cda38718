#include "core/arith/linear.h"

#include <algorithm>
#include <limits>

namespace tilescope {
namespace {

/// a * b, unless that leaves the type. The lowest value is left out too, since it cannot be negated.
std::optional<std::int64_t> scaled(DType type, std::int64_t a, std::int64_t b) {
    std::int64_t result = 0;
    if (__builtin_mul_overflow(a, b, &result) || result == std::numeric_limits<std::int64_t>::min() ||
        wrapTo(type, std::abs(result)) != std::abs(result)) {
        return std::nullopt;
    }
    return result;
}

bool addScaled(DType type, std::int64_t& total, std::int64_t value, std::int64_t factor) {
    const auto part = scaled(type, value, factor);
    return part && !__builtin_add_overflow(total, *part, &total) && scaled(type, total, 1);
}

bool addAtom(Linear& sum, const Expr& atom, std::int64_t factor) {
    const auto found = std::ranges::find_if(sum.terms, [&](const Term& term) { return same(term.atom, atom); });
    if (found == sum.terms.end()) {
        sum.terms.push_back({atom, factor});
        return true;
    }
    return addScaled(sum.type, found->factor, factor, 1);
}

/// False if a coefficient would overflow.
bool collect(Linear& sum, const Expr& expr, std::int64_t factor) {
    const Exprs& args = expr->args;
    switch (expr->kind) {
        case ExprKind::IntImm: return addScaled(sum.type, sum.constant, expr->intValue, factor);
        case ExprKind::Add: return collect(sum, args[0], factor) && collect(sum, args[1], factor);
        case ExprKind::Sub: return collect(sum, args[0], factor) && collect(sum, args[1], -factor);
        case ExprKind::Neg: return collect(sum, args[0], -factor);
        case ExprKind::Mul:
            for (const int side : {1, 0}) {
                if (const auto scale = asInt(args[side])) {
                    const auto total = scaled(sum.type, factor, *scale);
                    return total && collect(sum, args[1 - side], *total);
                }
            }
            [[fallthrough]];
        default: return addAtom(sum, expr, factor);
    }
}

}  // namespace

Linear Linear::of(const Expr& expr) {
    Linear sum{.type = expr->type};
    if (!collect(sum, expr, 1)) {
        return {.type = expr->type, .terms = {{expr, 1}}};
    }
    std::erase_if(sum.terms, [](const Term& term) { return term.factor == 0; });
    return sum;
}

void Linear::add(const Expr& expr, std::int64_t factor) {
    Linear sum = *this;
    if (collect(sum, expr, factor)) {
        *this = std::move(sum);
    } else {
        terms.push_back({expr, factor});
    }
    std::erase_if(terms, [](const Term& term) { return term.factor == 0; });
}

Expr Linear::toExpr() const {
    const auto rank = [](const Term& term) { return std::pair(term.factor > 0, std::abs(term.factor)); };
    std::vector<Term> ordered = terms;
    if (!std::ranges::is_sorted(ordered, std::greater(), rank)) {  // most are, and stable_sort allocates
        std::ranges::stable_sort(ordered, std::greater(), rank);
    }
    const bool constantLeads = ordered.empty() || (ordered.front().factor < 0 && constant > 0);
    Expr sum = constantLeads ? intImm(type, constant) : Expr();
    for (const auto& [atom, factor] : ordered) {
        if (sum) {
            const Expr multiple = atom * intImm(type, std::abs(factor));
            sum = factor > 0 ? sum + multiple : sum - multiple;
        } else {
            sum = factor == -1 ? unary(ExprKind::Neg, atom) : atom * intImm(type, factor);
        }
    }
    if (constantLeads) {
        return sum;
    }
    return constant < 0 ? sum - intImm(type, -constant) : sum + intImm(type, constant);
}

std::pair<Linear, Linear> Linear::split(std::int64_t divisor) const {
    Linear quotient{.type = type};
    Linear rest{.type = type, .constant = constant};
    for (const Term& term : terms) {
        if (term.factor % divisor == 0) {
            quotient.terms.push_back({term.atom, term.factor / divisor});
        } else {
            rest.terms.push_back(term);
        }
    }
    return {std::move(quotient), std::move(rest)};
}

int Linear::signRelativeTo(const Linear& other) const {
    for (const int sign : {1, -1}) {
        const auto matches = [&](const Term& term) {
            return std::ranges::any_of(other.terms, [&](const Term& candidate) {
                return term.factor == sign * candidate.factor && same(term.atom, candidate.atom);
            });
        };
        if (terms.size() == other.terms.size() && std::ranges::all_of(terms, matches)) {
            return sign;
        }
    }
    return 0;
}

}  // namespace tilescope
