#pragma once

// Integer reasoning under what is known at one point of a kernel.

#include <limits>

#include "core/ir/visit.h"

namespace tilescope {

/// Both ends are included. The extreme values of int64 stand for no bound.
struct Interval {
    static constexpr std::int64_t noMin = std::numeric_limits<std::int64_t>::min();
    static constexpr std::int64_t noMax = std::numeric_limits<std::int64_t>::max();

    std::int64_t min = noMin;
    std::int64_t max = noMax;

    bool within(std::int64_t low, std::int64_t high) const { return min >= low && max <= high; }
    bool operator==(const Interval&) const = default;
};

class Analyzer {
public:
    Analyzer() = default;

    /// Knows the kernel's thread and block indices, and that sizes are not negative.
    Analyzer(const Module& module, const Kernel& kernel);

    void bindRange(const Var& var, Interval range);
    void bindLoop(const Var& var, const Expr& extent);  // 0 <= var < extent
    void bindValue(const Var& var, const Expr& value);  // a Let
    void assume(const Expr& condition);

    /// Knows the same of variables, but none of the conditions, which hold only here and in this iteration.
    Analyzer withoutAssumptions() const;

    /// What is learnt while a Scope lives is forgotten when it ends.
    class Scope {
    public:
        explicit Scope(Analyzer& analyzer) : m_analyzer(analyzer), m_factCount(analyzer.m_facts.size()) {}
        Scope(const Scope&) = delete;
        Scope& operator=(const Scope&) = delete;
        ~Scope() { m_analyzer.m_facts.resize(m_factCount); }

    private:
        Analyzer& m_analyzer;
        std::size_t m_factCount;
    };

    /// An equal expression, no larger. Lets keep their names.
    Expr simplify(const Expr& expr) const;

    /// `expr` with the variables of pure Lets replaced by their values.
    Expr expandLets(const Expr& expr) const;

    // These look through Lets. "No" may mean "not known".
    bool canProve(const Expr& condition) const;
    Interval boundsOf(const Expr& expr) const;
    std::optional<std::int64_t> constantValue(const Expr& expr) const;
    bool isMultipleOf(const Expr& expr, std::int64_t factor) const;

private:
    friend class Simplifier;

    /// `subject` lies in `range` and is a multiple of `factor`.
    struct Fact {
        Expr subject;
        Interval range;
        std::int64_t factor = 1;
    };

    std::unordered_map<Var, Interval> m_ranges;
    std::unordered_map<Var, Expr> m_extents;  // of loops whose extent is not constant
    std::unordered_map<Var, Expr> m_values;   // of pure integer Lets, expanded
    std::vector<Fact> m_facts;
};

/// A Rewriter that keeps an Analyzer and the current role up to date as it descends.
class AnalyzingRewriter : public Rewriter {
public:
    AnalyzingRewriter(const Module& module, const Kernel& kernel);

    /// The kernel with its body rewritten.
    Kernel rewriteKernel();

    void rewriteStmt(const Stmt& stmt, Block& out) override;
    Block rewriteBlock(const Block& block) override;

protected:
    /// The thread's index within its role.
    Expr threadInRole() const { return m_kernel.threadIndex - m_role.begin; }

    const Module& m_module;
    const Kernel& m_kernel;
    Analyzer m_analyzer;
    ThreadRange m_role;
};

}  // namespace tilescope
