#pragma once

// The operator of a Reduce or a Scan.

#include "core/ir/stmt.h"
#include "core/target/target.h"

namespace tilescope {

class Combiner {
public:
    /// It works in the type of the call's destination. Narrower floats are computed in float32 anyway, so they stay
    /// in it and are rounded once.
    explicit Combiner(const Stmt& call) : m_kind(call->attrs.text("kind")), m_type(call->args[1]->type) {
        m_type = isFloat(m_type) ? promote(m_type, DType::Float32) : m_type;
    }

    DType type() const { return m_type; }

    Expr identity() const {
        return m_kind == "max"      ? lowestValue(m_type)
               : m_kind == "min"    ? highestValue(m_type)
               : m_kind == "bitand" ? unary(ExprKind::BitNot, constant(m_type, 0))
                                    : constant(m_type, 0);
    }

    /// An element of the source as it enters.
    Expr term(const Expr& element) const {
        const Expr value = cast(m_type, element);
        return m_kind.starts_with("abs") ? math("abs", {value}) : value;
    }

    Expr operator()(const Expr& a, const Expr& b) const {
        const ExprKind kind = m_kind.ends_with("sum")   ? ExprKind::Add
                              : m_kind.ends_with("max") ? ExprKind::Max
                              : m_kind == "min"         ? ExprKind::Min
                              : m_kind == "bitand"      ? ExprKind::BitAnd
                              : m_kind == "bitor"       ? ExprKind::BitOr
                                                        : ExprKind::BitXor;
        return cast(m_type, binary(kind, a, b));
    }

private:
    std::string m_kind;
    DType m_type;
};

/// `value` as the lane that `kind` and `lane` pick has it. The whole warp takes part.
inline Expr shuffleInWarp(ExprKind kind, const Expr& value, const Expr& lane) {
    return intrinsic(kind, {intImm(DType::UInt32, 0xffffffff), value, lane, warpSize});
}

}  // namespace tilescope
