#pragma once

// What stands behind Analyzer's queries: bounds.cpp knows ranges and divisibility, simplifier.cpp the rules.

#include "core/arith/analyzer.h"
#include "core/arith/linear.h"

namespace tilescope {

class Simplifier {
public:
    explicit Simplifier(const Analyzer& analyzer) : m_analyzer(analyzer), m_facts(analyzer.m_facts) {}

    Expr simplify(const Expr& expr);

    /// From the expression as it stands, Lets being known by their ranges alone.
    Interval bounds(const Expr& expr) const;

    /// Slower: also expands Lets and compares loop variables with their extents.
    Interval tightBounds(const Expr& expr);

    /// A number that always divides `expr`; 0 if `expr` is 0.
    std::int64_t knownFactor(const Expr& expr) const;

    void assume(const Expr& condition);
    std::vector<Analyzer::Fact> takeFacts() { return std::move(m_facts); }

private:
    Interval bounds(const Linear& sum) const;
    Interval atomBounds(const Expr& atom) const;
    std::int64_t upperBound(const Linear& sum, int depth);
    void assumeComparison(ExprKind kind, const Expr& a, const Expr& b);

    Expr simplifyAssuming(const Expr& expr, const Expr& condition);
    Expr applyRules(const Expr& expr);
    Expr sum(Linear linear);
    Expr quotient(const Expr& dividend, std::int64_t divisor);
    Expr remainder(const Expr& dividend, std::int64_t divisor);
    Expr division(const Expr& expr);
    Expr exclusiveOr(const Expr& expr);
    std::optional<bool> decide(ExprKind kind, const Expr& a, const Expr& b);

    /// Writes `linear` as high * unit + low with 0 <= low < unit, if its terms fall apart so.
    std::optional<std::pair<Linear, Linear>> splitAt(const Linear& linear, std::int64_t unit) const;

    const Analyzer& m_analyzer;
    std::vector<Analyzer::Fact> m_facts;
};

}  // namespace tilescope
