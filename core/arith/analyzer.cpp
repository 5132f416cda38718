#include "core/arith/analyzer.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/arith/simplifier.h"
#include "core/ir/diagnostic.h"

namespace tilescope {
namespace {

/// Lets that build on each other can double in size each time they are expanded.
constexpr int largestExpandedLet = 96;
/// The rules for a division look at all that is below it, so a chain of them is slow to simplify, and never cancels.
constexpr int deepestExpandedDivision = 4;
/// Every query looks at every fact, so only this many of a block's early exits are remembered.
constexpr int mostEarlyExits = 16;

int sizeOf(const Expr& expr) {
    int size = 0;
    forEachExpr(expr, [&](const Expr&) { ++size; });
    return size;
}

int divisionDepth(const Expr& expr) {
    int below = 0;
    for (const Expr& arg : expr->args) {
        below = std::max(below, divisionDepth(arg));
    }
    return below + (isIntegerDivision(expr->kind) ? 1 : 0);
}

/// `if condition: return`, or another jump.
bool isEarlyExit(const Stmt& stmt) {
    return stmt->kind == StmtKind::If && !roleOf(stmt) && !stmt->body.empty() && isJump(stmt->body.back());
}

/// What `stmt` tells about the rest of its block.
void learnFrom(const Stmt& stmt, Analyzer& analyzer) {
    if (stmt->kind == StmtKind::Let) {
        analyzer.bindValue(stmt->vars[0], stmt->args[0]);
    } else if (isCall(stmt, Op::Assume)) {
        analyzer.assume(stmt->args[0]);
    } else if (isEarlyExit(stmt)) {
        analyzer.assume(negate(stmt->args[0]));
    }
}

}  // namespace

Analyzer::Analyzer(const Module& module, const Kernel& kernel) {
    for (const Param& param : module.params) {
        if (param.kind == ParamKind::Size) {
            bindRange(param.var, {.min = 0});
        }
    }
    bindLoop(kernel.threadIndex, kernel.threads);
    for (std::size_t axis = 0; axis < kernel.grid.size(); ++axis) {
        bindLoop(kernel.blockIndex[axis], kernel.grid[axis]);
    }
}

void Analyzer::bindRange(const Var& var, Interval range) {
    m_ranges[var] = range;
    m_extents.erase(var);
    m_values.erase(var);
}

void Analyzer::bindLoop(const Var& var, const Expr& extent) {
    const std::int64_t longest = boundsOf(extent).max;
    bindRange(var, {0, longest == Interval::noMax ? longest : std::max<std::int64_t>(longest - 1, 0)});
    if (!asInt(extent) && isPure(extent) && Linear::suits(var->type)) {
        m_extents[var] = simplify(expandLets(extent));
    }
}

void Analyzer::bindValue(const Var& var, const Expr& value) {
    if (isFloat(var->type)) {
        return;
    }
    bindRange(var, boundsOf(value));
    if (isPure(value)) {
        if (Expr expanded = simplify(expandLets(value));
            sizeOf(expanded) <= largestExpandedLet && divisionDepth(expanded) <= deepestExpandedDivision) {
            m_values[var] = std::move(expanded);
        }
    }
}

void Analyzer::assume(const Expr& condition) {
    Simplifier simplifier(*this);
    simplifier.assume(simplifier.simplify(cast(DType::Bool, condition)));
    m_facts = simplifier.takeFacts();
}

Analyzer Analyzer::withoutAssumptions() const {
    Analyzer copy = *this;
    copy.m_facts.clear();
    return copy;
}

Expr Analyzer::simplify(const Expr& expr) const {
    return Simplifier(*this).simplify(expr);
}

Expr Analyzer::expandLets(const Expr& expr) const {
    return m_values.empty() ? expr : substitute(expr, m_values);
}

bool Analyzer::canProve(const Expr& condition) const {
    const Expr left = simplify(condition);
    return isInt(left, 1) || isInt(simplify(expandLets(left)), 1);
}

Interval Analyzer::boundsOf(const Expr& expr) const {
    Simplifier simplifier(*this);
    return simplifier.tightBounds(simplifier.simplify(expr));
}

std::optional<std::int64_t> Analyzer::constantValue(const Expr& expr) const {
    if (const auto value = asInt(expr)) {
        return value;
    }
    const Interval range = boundsOf(expr);
    return range.min == range.max ? std::optional(range.min) : std::nullopt;
}

bool Analyzer::isMultipleOf(const Expr& expr, std::int64_t factor) const {
    Simplifier simplifier(*this);
    return simplifier.knownFactor(expr) % factor == 0 ||
           simplifier.knownFactor(simplifier.simplify(expandLets(expr))) % factor == 0;
}

AnalyzingRewriter::AnalyzingRewriter(const Module& module, const Kernel& kernel)
    : m_module(module), m_kernel(kernel), m_analyzer(module, kernel), m_role{0, kernel.threads} {}

Kernel AnalyzingRewriter::rewriteKernel() {
    Kernel result = m_kernel;
    result.body = rewriteBlock(m_kernel.body);
    return result;
}

void AnalyzingRewriter::rewriteStmt(const Stmt& stmt, Block& out) {
    if (stmt->kind != StmtKind::If && !isLoop(stmt)) {
        Rewriter::rewriteStmt(stmt, out);
        return;
    }
    const auto role = roleOf(stmt);
    Exprs args = role ? stmt->args : rewriteExprs(stmt->args);
    const auto rewriteWhere = [&](const Expr& condition, const Block& block) {
        const Analyzer::Scope scope(m_analyzer);
        m_analyzer.assume(condition);
        return rewriteBlock(block);
    };
    Block body;
    Block orElse;
    if (role) {
        const ThreadRange outer = std::exchange(m_role, *role);
        body =
            rewriteWhere(both(ge(m_kernel.threadIndex, role->begin), lt(m_kernel.threadIndex, role->end)), stmt->body);
        m_role = outer;
        orElse = rewriteBlock(stmt->orElse);
    } else if (stmt->kind == StmtKind::For) {
        for (std::size_t i = 0; i < args.size(); ++i) {
            m_analyzer.bindLoop(stmt->vars[i], args[i]);
        }
        body = rewriteBlock(stmt->body);
    } else {
        body = rewriteWhere(args[0], stmt->body);
        orElse = stmt->orElse.empty() ? Block{} : rewriteWhere(negate(args[0]), stmt->orElse);
    }
    out.push_back(withBodies(withArgs(stmt, std::move(args)), std::move(body), std::move(orElse)));
}

Block AnalyzingRewriter::rewriteBlock(const Block& block) {
    const Analyzer::Scope scope(m_analyzer);
    int exits = 0;
    const auto learn = [&](const Stmt& stmt) {
        if (!isEarlyExit(stmt) || ++exits <= mostEarlyExits) {
            learnFrom(stmt, m_analyzer);
        }
    };
    Block out;
    for (const Stmt& stmt : block) {
        const std::size_t done = out.size();
        try {
            rewriteStmt(stmt, out);
        } catch (const CompileError& error) {
            throw error.placedAt(stmt->origin.span);
        }
        if (out.size() == done) {
            learn(stmt);
        }
        std::ranges::for_each(std::span(out).subspan(done), learn);
    }
    return out;
}

}  // namespace tilescope
