#include "core/arith/evaluate.h"

#include <algorithm>
#include <array>

#include "core/ir/fold.h"

namespace tilescope {
namespace {

using enum ExprKind;

constexpr int maxStackDepth = 64;

bool isUnary(ExprKind kind) {
    return kind == Neg || kind == Not || kind == BitNot || kind == Cast;
}

}  // namespace

std::optional<std::int64_t> evaluate(const Expr& expr, const Bindings& bindings) {
    const ExprKind kind = expr->kind;
    if (isFloat(expr->type)) {
        return std::nullopt;
    }
    if (kind == IntImm) {
        return expr->intValue;
    }
    if (kind == Variable) {
        const auto found = bindings.find(expr);
        return found == bindings.end() ? std::nullopt : std::optional(found->second);
    }
    if (!isBinary(kind) && !isUnary(kind) && kind != Select) {
        return std::nullopt;
    }
    const auto first = evaluate(expr->args[0], bindings);
    if (!first || (kind == And && *first == 0) || (kind == Or && *first != 0)) {
        return first;
    }
    if (kind == Select) {
        return evaluate(expr->args[*first != 0 ? 1 : 2], bindings);
    }
    if (isUnary(kind)) {
        return foldUnary(kind, expr->type, *first);
    }
    const auto second = evaluate(expr->args[1], bindings);
    return second ? foldBinary(kind, expr->args[0]->type, *first, *second) : std::nullopt;
}

std::optional<IndexFunction> IndexFunction::compile(const Expr& expr, const std::vector<Var>& inputs) {
    IndexFunction function;
    return function.append(expr, inputs, 0) ? std::optional(std::move(function)) : std::nullopt;
}

bool IndexFunction::append(const Expr& expr, const std::vector<Var>& inputs, int depth) {
    const ExprKind kind = expr->kind;
    if (isFloat(expr->type) || depth >= maxStackDepth) {
        return false;
    }
    if (kind == Variable) {
        const auto found = std::ranges::find(inputs, expr);
        m_steps.push_back({kind, expr->type, expr->type, found - inputs.begin()});
        return found != inputs.end();
    }
    if (kind != IntImm && !isBinary(kind) && !isUnary(kind) && kind != Select) {
        return false;
    }
    for (const Expr& arg : expr->args) {
        if (!append(arg, inputs, depth++)) {
            return false;
        }
    }
    m_steps.push_back({kind, expr->type, kind == IntImm ? expr->type : expr->args[0]->type, expr->intValue});
    return true;
}

std::int64_t IndexFunction::operator()(std::span<const std::int64_t> inputs) const {
    std::array<std::int64_t, maxStackDepth> stack;
    std::size_t size = 0;
    for (const Step& step : m_steps) {
        if (step.kind == IntImm || step.kind == Variable) {
            stack[size++] = step.kind == IntImm ? step.value : inputs[step.value];
        } else if (step.kind == Select) {
            size -= 2;
            stack[size - 1] = stack[size - 1] != 0 ? stack[size] : stack[size + 1];
        } else if (isUnary(step.kind)) {
            stack[size - 1] = foldUnary(step.kind, step.type, stack[size - 1]);
        } else {
            --size;
            stack[size - 1] = foldBinary(step.kind, step.operandType, stack[size - 1], stack[size]).value_or(0);
        }
    }
    return stack[0];
}

}  // namespace tilescope
