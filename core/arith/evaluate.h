#pragma once

#include <span>
#include <unordered_map>

#include "core/ir/expr.h"

namespace tilescope {

using Bindings = std::unordered_map<Var, std::int64_t>;

/// The value of an integer or bool expression. Nothing if it reads memory, has an unbound variable,
/// involves floats or divides by zero.
std::optional<std::int64_t> evaluate(const Expr& expr, const Bindings& bindings = {});

/// An integer expression prepared for evaluation at many points, such as every element of a tile.
class IndexFunction {
public:
    /// Nothing unless `expr` is a pure integer function of `inputs` alone.
    static std::optional<IndexFunction> compile(const Expr& expr, const std::vector<Var>& inputs);

    /// Division by zero gives 0.
    std::int64_t operator()(std::span<const std::int64_t> inputs) const;

private:
    struct Step {
        ExprKind kind;
        DType type;
        DType operandType;
        std::int64_t value;  // of a constant, or the position of an input
    };
    bool append(const Expr& expr, const std::vector<Var>& inputs, int depth);

    std::vector<Step> m_steps;  // in postfix order
};

}  // namespace tilescope
