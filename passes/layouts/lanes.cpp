#include "passes/layouts/lanes.h"

#include <algorithm>
#include <array>

#include "core/layout/algebra.h"
#include "core/target/multiprocessor.h"

namespace tilescope {
namespace {

using enum ExprKind;

constexpr std::int64_t largestIndex = 1 << 30;  // above this a bound only restates the type

bool isOrdering(ExprKind kind) {
    return kind >= Lt && kind <= Ge;
}

/// Wrapping types would break "grows by a constant".
bool isIndexType(DType type) {
    return isInteger(type) && bytesOf(type) >= 4;
}

}  // namespace

Expr Lanes::at(const Expr& expr, std::int64_t lane) const {
    return substitute(expr, {{m_lane, intImm(m_lane->type, lane)}});
}

bool Lanes::startsAligned(const Expr& expr, std::int64_t step) const {
    return step > 0 && m_analyzer.isMultipleOf(at(expr, 0), step * m_width);
}

std::optional<std::int64_t> Lanes::stepOf(const Expr& expr) const {
    if (m_width == 1 || !usesVar(expr, m_lane)) {
        return 0;
    }
    if (expr == m_lane) {
        return 1;
    }
    if (isOrdering(expr->kind) && isSigned(expr->args[0]->type)) {
        return stepOfComparison(expr);
    }
    const Exprs& args = expr->args;
    switch (isIndexType(expr->type) ? expr->kind : Load) {
        case Add:
        case Sub: {
            const auto a = stepOf(args[0]);
            const auto b = stepOf(args[1]);
            return a && b ? std::optional(expr->kind == Add ? *a + *b : *a - *b) : std::nullopt;
        }
        case Mul:
            if (const int known = asInt(args[0]) ? 0 : 1; asInt(args[known])) {
                const auto step = stepOf(args[1 - known]);
                return step ? std::optional(*step * args[known]->intValue) : std::nullopt;
            }
            break;
        case Cast: return stepOf(args[0]);
        case FloorDiv:
        case TruncDiv: return stepOfDivision(expr, args[1], false);
        case FloorMod:
        case TruncMod: return stepOfDivision(expr, args[1], true);
        case Shr:
            if (const auto bits = asInt(args[1]); bits && *bits >= 0 && *bits < 31) {
                return stepOfDivision(expr, 1 << *bits, false);
            }
            break;
        case BitAnd:
        case BitOr:
        case BitXor: return stepOfBits(expr);
        default: break;
    }
    const bool uniform = std::ranges::all_of(args, [&](const Expr& arg) { return stepOf(arg) == 0; });
    return uniform ? std::optional<std::int64_t>(0) : std::nullopt;
}

std::optional<std::int64_t> Lanes::stepOfDivision(const Expr& expr, const Expr& divisor, bool remainder) const {
    const Expr& dividend = expr->args[0];
    const auto step = stepOf(dividend);
    if (!step || stepOf(divisor) != 0) {
        return std::nullopt;
    }
    if (*step == 0) {
        return 0;
    }
    const bool truncates = expr->kind == TruncDiv || expr->kind == TruncMod;
    if (!m_analyzer.canProve(gt(divisor, 0)) || (truncates && !m_analyzer.canProve(ge(dividend, 0)))) {
        return std::nullopt;
    }
    if (const auto constant = asInt(divisor); constant && *step % *constant == 0) {
        return remainder ? 0 : *step / *constant;
    }
    // The lanes then never straddle a multiple of the divisor.
    if (startsAligned(dividend, *step) && m_analyzer.isMultipleOf(divisor, *step * m_width)) {
        return remainder ? *step : 0;
    }
    return std::nullopt;
}

std::optional<std::int64_t> Lanes::stepOfBits(const Expr& expr) const {
    const std::array steps{stepOf(expr->args[0]), stepOf(expr->args[1])};
    const int varying = steps[0] == 0 ? 1 : 0;
    const Expr& other = expr->args[1 - varying];
    const auto step = steps[varying];
    if (step == 0) {
        return 0;
    }
    if (step != 1 || steps[1 - varying] != 0 || !startsAligned(expr->args[varying], 1)) {
        return std::nullopt;
    }
    // The lane is the low bits of one operand, and the other either keeps them or clears them.
    if (m_analyzer.isMultipleOf(at(other, 0), m_width)) {
        return expr->kind == BitAnd ? 0 : 1;
    }
    const bool keepsLane = expr->kind == BitAnd && m_analyzer.isMultipleOf(at(other, 0) + 1, m_width);
    return keepsLane ? step : std::nullopt;
}

std::optional<std::int64_t> Lanes::stepOfComparison(const Expr& expr) const {
    Expr difference = expr->args[0] - expr->args[1];
    const auto step = stepOf(difference);
    if (!step || *step == 0) {
        return step;
    }
    bool flipsAtZero = expr->kind == Lt || expr->kind == Ge;
    if (*step < 0) {
        difference = expr->args[1] - expr->args[0];
        flipsAtZero = !flipsAtZero;
    }
    const bool uniform = startsAligned(flipsAtZero ? difference : difference - 1, std::abs(*step));
    return uniform ? std::optional<std::int64_t>(0) : std::nullopt;
}

Expr Lanes::inAllLanes(const Expr& condition) const {
    if (stepOf(condition) == 0) {
        return at(condition, 0);
    }
    if (condition->kind == And) {
        const Expr a = inAllLanes(condition->args[0]);
        const Expr b = inAllLanes(condition->args[1]);
        return a && b ? both(a, b) : Expr();
    }
    const bool negated = condition->kind == Not;
    const Expr& test = negated ? condition->args[0] : condition;
    if (!isOrdering(test->kind) || !isSigned(test->args[0]->type)) {
        return {};
    }
    const auto step = stepOf(test->args[0] - test->args[1]);
    if (!step) {
        return {};
    }
    const bool boundsFromAbove = (test->kind == Lt || test->kind == Le) != negated;
    return at(condition, boundsFromAbove == (*step > 0) ? m_width - 1 : 0);
}

std::optional<Lanes::WideAccess> Lanes::widen(const Expr& element, bool guarded) const {
    const Buffer& buffer = element->buffer;
    Exprs corner;
    int dim = m_width == 1 ? static_cast<int>(element->args.size()) - 1 : -1;
    for (const Expr& index : element->args) {
        const auto step = stepOf(index);
        if (step == 1 && dim < 0) {
            dim = static_cast<int>(corner.size());
        } else if (step != 0) {
            return std::nullopt;
        }
        corner.push_back(m_analyzer.simplify(at(index, 0)));
    }
    if (dim < 0 || m_width * bytesOf(buffer->type) > std::min(buffer->alignment, maxVectorBytes)) {
        return std::nullopt;
    }
    Expr check = m_width == 1 ? boolImm(true) : alignmentCheck(buffer, corner, dim);
    if (!check) {
        return std::nullopt;
    }
    if (guarded && m_width > 1) {
        check = both(check, boundsCheck(buffer, corner, dim));
    }
    Exprs extents(corner.size(), 1);
    extents[dim] = m_width;
    return WideAccess{region(buffer, std::move(corner), std::move(extents)), check};
}

/// Whether a run-time test is worth making: it is if the index is aligned for some values of the sizes, scalars and
/// loaded offsets in it, and not if loop and thread indices misalign it whatever those are.
bool Lanes::mayBeAligned(const Expr& index) const {
    const Expr known = mapExprs(m_analyzer.expandLets(index), [&](const Expr& part) {
        const bool open = (part->kind == Variable || part->kind == Load) && isInteger(part->type) &&
                          !m_analyzer.boundsOf(part).within(0, largestIndex);
        return open ? intImm(part->type, 0) : part;
    });
    return m_analyzer.isMultipleOf(known, m_width);
}

Expr Lanes::alignmentCheck(const Buffer& buffer, const Exprs& corner, int dim) const {
    if (buffer->layout) {
        const bool aligned =
            vectorWidth(*buffer->layout, dim) >= m_width && m_analyzer.isMultipleOf(corner[dim], m_width);
        return aligned ? boolImm(true) : Expr();
    }
    const Exprs strides = stridesOf(buffer);
    if (!isInt(strides[dim], 1)) {
        return {};
    }
    Expr check = boolImm(true);
    std::int64_t knownOffset = 0;
    for (std::size_t i = 0; i < corner.size(); ++i) {
        if (m_analyzer.isMultipleOf(corner[i] * strides[i], m_width)) {
            continue;
        }
        const auto term = m_analyzer.constantValue(corner[i] * strides[i]);
        if (term) {
            knownOffset += *term;
        } else if (!asInt(strides[i])) {
            // In a dense tensor every stride is a multiple of the row length, so one test serves them all.
            const bool byRows = buffer->strides.empty() && !asInt(buffer->shape.back());
            const Expr test = eq((byRows ? buffer->shape.back() : strides[i]) % m_width, 0);
            check = same(check, test) ? check : both(check, test);
        } else if (buffer->scope == Scope::Global && mayBeAligned(corner[i])) {
            check = both(check, eq(corner[i] % m_width * (strides[i]->intValue % m_width) % m_width, 0));
        } else {
            return {};
        }
    }
    return knownOffset % m_width == 0 ? check : Expr();
}

Expr Lanes::boundsCheck(const Buffer& buffer, const Exprs& corner, int dim) const {
    const Expr& first = corner[dim];
    const Expr& extent = buffer->shape[dim];
    const bool aligned = m_analyzer.isMultipleOf(first, m_width);
    const Expr start = aligned ? boolImm(true) : ge(first, 0);
    const Expr end = aligned && m_analyzer.isMultipleOf(extent, m_width) ? boolImm(true) : le(first + m_width, extent);
    return both(start, end);
}

}  // namespace tilescope
