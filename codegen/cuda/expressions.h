#pragma once

#include <unordered_set>

#include "codegen/cuda/helpers.h"
#include "core/arith/analyzer.h"

namespace tilescope::cuda {

/// C++'s, loosest first.
enum class Precedence : std::uint8_t {
    Conditional,
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Comparison,
    Shift,
    Sum,
    Product,
    Prefix,
    Primary,
};

/// Prints the expressions of one kernel. The text of each has exactly the expression's type in C++.
class ExprPrinter {
public:
    ExprPrinter(const Module& module, const Kernel& kernel, Helpers& helpers);

    std::string text(const Expr& expr);

    /// The first element of a Region, or that of a Load.
    std::string element(const Expr& place);
    std::string address(const Expr& place);

    /// A pointer to the first element of a buffer.
    std::string start(const Buffer& buffer) const;

    const std::string& declare(const Var& var);
    const std::string& declare(const Buffer& buffer);
    NameTable& names() { return m_names; }

    /// From now on, what is the same for a whole warp is printed in terms of this variable.
    const Var& useWarpIndex();

    /// Where it shows that C++'s operator gives the right result, that operator is printed.
    Analyzer& ranges() { return m_ranges; }

    void markUnrolled(const Var& counter) { m_unrolled.insert(counter); }

private:
    struct SplitIndex {
        Expr base;
        Expr step;  // a constant once loops are unrolled
    };

    struct Code {
        std::string text;
        Precedence precedence = Precedence::Primary;
    };

    SplitIndex splitIndex(const Expr& place) const;
    std::string pointer(const Buffer& buffer, const Expr& index);
    Expr byWarp(const Expr& expr) const;
    Code print(const Expr& expr);
    std::string operand(const Expr& expr, Precedence loosest);
    Code call(std::string_view function, const Exprs& args);
    Code infix(const Expr& a, std::string_view symbol, const Expr& b, Precedence precedence);
    Code printBinary(const Expr& expr);
    Code printFloatArithmetic(const Expr& expr);
    Code printFloorDivision(const Expr& expr);
    Code printShift(const Expr& expr);
    Code printCast(const Expr& expr);
    Code printMath(const Expr& expr);
    Code printFloatMath(const Expr& expr);
    Code printBitMath(const Expr& expr);
    Code printShuffle(const Expr& expr, std::string_view function);
    Code printIntrinsic(const Expr& expr);
    Code printRole(const Expr& expr);
    static Code printInteger(const Expr& expr);
    static Code printFloat(const Expr& expr);
    static Code convert(DType type, const Code& code);
    static Code narrow(DType type, const Code& code);

    const Kernel& m_kernel;
    Helpers& m_helpers;
    bool m_fastMath;
    NameTable m_names;
    Analyzer m_ranges;
    Var m_warp;
    std::unordered_set<Var> m_unrolled;
};

}  // namespace tilescope::cuda
