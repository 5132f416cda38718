#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/arith/analyzer.h"
#include "core/arith/evaluate.h"
#include "core/ir/text.h"

namespace tilescope {
namespace {

class SimplifierTest : public testing::Test {
protected:
    SimplifierTest() {
        m_analyzer.bindLoop(tid, 128);
        m_analyzer.bindLoop(i, 8);
        m_analyzer.bindRange(n, {.min = 0});
    }

    std::string simplified(const Expr& expr) const { return toString(m_analyzer.simplify(expr)); }

    const Var tid = makeVar("tid");
    const Var i = makeVar("i");
    const Var n = makeVar("n");
    const Var x = makeVar("x");
    Analyzer m_analyzer;
};

TEST_F(SimplifierTest, TakesIndicesApartAndPutsThemTogether) {
    EXPECT_EQ(simplified((tid * 8 + i) / 8), "tid");
    EXPECT_EQ(simplified((tid * 8 + i) % 64), "tid % 8 * 8 + i");
    EXPECT_EQ(simplified((tid * 8 + i) / 64), "tid // 8");
    EXPECT_EQ(simplified(tid / 32 * 32 + tid % 32), "tid");
    EXPECT_EQ(simplified(tid % 32 / 4 * 4 + tid % 4), "tid % 32");
    EXPECT_EQ(simplified((x + 1) * 64 - x * 64), "64");
    EXPECT_EQ(simplified((x * 512 + tid % 8 * 8 + i) ^ (tid / 16 * 8)), "x * 512 + i + (tid % 8 * 8 ^ tid // 16 * 8)");
}

TEST_F(SimplifierTest, KeepsTruncationUnlessTheSignIsKnown) {
    EXPECT_EQ(simplified(binary(ExprKind::TruncDiv, tid, 4)), "tid // 4");
    EXPECT_EQ(simplified(binary(ExprKind::TruncDiv, x, 4)), "truncdiv(x, 4)");
}

TEST_F(SimplifierTest, ComparesLoopVariablesWithSymbolicExtents) {
    const Var k = makeVar("k");
    m_analyzer.bindLoop(k, n / 8);
    EXPECT_TRUE(m_analyzer.canProve(lt(k * 8 + i, n)));
    m_analyzer.bindLoop(k, ceilDiv(n, 8));
    EXPECT_TRUE(m_analyzer.canProve(lt(k * 8, n)));
    EXPECT_FALSE(m_analyzer.canProve(lt(k * 8 + i, n)));
}

TEST_F(SimplifierTest, ForgetsAssumptionsWithTheirScope) {
    const Var row = makeVar("row");
    m_analyzer.bindValue(row, x * 16 + i);
    {
        const Analyzer::Scope scope(m_analyzer);
        m_analyzer.assume(both(lt(row, n), eq(n % 16, 0)));
        EXPECT_TRUE(m_analyzer.canProve(le(x * 16 + i + 1, n)));
        EXPECT_TRUE(m_analyzer.isMultipleOf(row - i + n, 8));
    }
    EXPECT_FALSE(m_analyzer.canProve(lt(row, n)));
    EXPECT_FALSE(m_analyzer.isMultipleOf(n, 8));
}

TEST_F(SimplifierTest, KnowsThatNarrowAndUnsignedValuesWrap) {
    EXPECT_EQ(m_analyzer.boundsOf(cast(DType::Int8, tid * 3)), (Interval{-128, 127}));
    EXPECT_FALSE(m_analyzer.canProve(lt(cast(DType::UInt32, tid) - 1, 128)));
    EXPECT_FALSE(m_analyzer.isMultipleOf(cast(DType::Int32, cast(DType::UInt8, tid * 3)), 3));
    EXPECT_FALSE(m_analyzer.canProve(ge(n << 3, 0)));
}

TEST_F(SimplifierTest, LetsAHashWrap) {
    const Expr hash = tid * 1103515245 + 12345;
    const std::int64_t wrapped = wrapTo(DType::Int32, std::int64_t{3} * 1103515245 + 12345);
    EXPECT_EQ(evaluate(m_analyzer.simplify(lt(hash, 0)), {{tid, 3}}), 1);
    EXPECT_EQ(evaluate(m_analyzer.simplify(hash % 5), {{tid, 3}}), (wrapped % 5 + 5) % 5);
}

/// Random index expressions, with an evaluator that shares no code with the rules.
class Fuzzer {
public:
    explicit Fuzzer(unsigned seed) : m_random(seed) {
        for (const char* name : {"a", "b", "c"}) {
            vars.push_back(makeVar(name));
            const int low = pick(3) == 0 ? -pick(20) : 0;
            m_ranges.push_back({low, low + pick(70)});
            analyzer.bindRange(vars.back(), m_ranges.back());
        }
    }

    Expr expression(int depth) {
        constexpr std::array constants{1, 2, 3, 4, 6, 8, 16, 32, 64};
        const Expr number = constants[pick(constants.size())];
        if (depth == 0) {
            return pick(4) == 0 ? Expr(pick(40) - 8) : vars[pick(3)];
        }
        const Expr a = expression(pick(2) == 0 ? depth - 1 : pick(depth));
        switch (pick(15)) {
            case 0:
            case 1: return a + expression(depth - 1);
            case 2: return a - expression(depth - 1);
            case 3: return a * number + expression(depth - 1) % number;
            case 4: return a * number;
            case 5:
            case 6: return a / number;
            case 7:
            case 8: return a % number;
            case 9: return binary(pick(2) == 0 ? ExprKind::Min : ExprKind::Max, a, expression(depth - 1));
            case 10: return binary(pick(2) == 0 ? ExprKind::TruncDiv : ExprKind::TruncMod, a, number);
            case 11: return a ^ (expression(depth - 1) % 4 * number);
            case 12: return a / number * number + a % number;
            case 13: return a % maximum(expression(0), 1);
            default: return select(condition(depth - 1), a, expression(depth - 1));
        }
    }

    Expr condition(int depth) {
        const auto kind = static_cast<ExprKind>(static_cast<int>(ExprKind::Eq) + pick(6));
        const Expr comparison = binary(kind, expression(depth), expression(pick(depth + 1)));
        return pick(4) == 0 ? binary(pick(2) == 0 ? ExprKind::And : ExprKind::Or, comparison, condition(0))
                            : comparison;
    }

    Bindings point() {
        Bindings values;
        for (std::size_t v = 0; v < vars.size(); ++v) {
            const Interval range = m_ranges[v];
            values[vars[v]] = pick(4) == 0 ? range.max : range.min + pick(range.max - range.min + 1);
        }
        return values;
    }

    static std::int64_t value(const Expr& expr, const Bindings& point) {
        using enum ExprKind;
        if (expr->args.empty()) {
            return expr->kind == IntImm ? expr->intValue : point.at(expr);
        }
        const std::int64_t a = value(expr->args[0], point);
        const std::int64_t b = expr->args.size() > 1 ? value(expr->args[1], point) : 0;
        const auto floored = [&] {
            return static_cast<std::int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
        };
        switch (expr->kind) {
            case Add: return a + b;
            case Sub: return a - b;
            case Mul: return a * b;
            case Neg: return -a;
            case FloorDiv: return floored();
            case FloorMod: return a - floored() * b;
            case TruncDiv: return a / b;
            case TruncMod: return a % b;
            case Min: return std::min(a, b);
            case Max: return std::max(a, b);
            case BitXor: return a ^ b;
            case Eq: return a == b;
            case Ne: return a != b;
            case Lt: return a < b;
            case Le: return a <= b;
            case Gt: return a > b;
            case Ge: return a >= b;
            case And: return a & b;
            case Or: return a | b;
            case Select: return a != 0 ? b : value(expr->args[2], point);
            default: throw std::logic_error("no value for " + toString(expr));
        }
    }

    std::vector<Var> vars;
    Analyzer analyzer;

private:
    int pick(std::size_t count) { return static_cast<int>(m_random() % count); }

    std::mt19937 m_random;
    std::vector<Interval> m_ranges;
};

TEST(SimplifierProperty, KeepsValuesBoundsAndFactors) {
    const char* requested = std::getenv("TILESCOPE_RANDOM_EXPRESSIONS");
    const unsigned count = requested != nullptr ? std::stoul(requested) : 4000;
    for (unsigned seed = 0; seed < count; ++seed) {
        Fuzzer fuzzer(seed);
        const Expr assumed = seed % 2 == 0 ? boolImm(true) : fuzzer.condition(1);
        fuzzer.analyzer.assume(assumed);
        const Expr input = fuzzer.expression(4);
        const Expr output = fuzzer.analyzer.simplify(input);
        const Interval range = fuzzer.analyzer.boundsOf(input);
        const bool even = fuzzer.analyzer.isMultipleOf(input, 2);
        const auto compiled = IndexFunction::compile(input, fuzzer.vars);
        const auto context = [&] {
            return fmt::format("seed {}: {} -> {} if {}", seed, toString(input), toString(output), toString(assumed));
        };
        for (int trial = 0; trial < 12; ++trial) {
            const Bindings point = fuzzer.point();
            if (Fuzzer::value(assumed, point) == 0) {
                continue;
            }
            const std::int64_t expected = Fuzzer::value(input, point);
            const Shape inputs{point.at(fuzzer.vars[0]), point.at(fuzzer.vars[1]), point.at(fuzzer.vars[2])};
            ASSERT_EQ(Fuzzer::value(output, point), expected) << context();
            ASSERT_EQ(evaluate(input, point), expected) << context();
            ASSERT_EQ((*compiled)(inputs), expected) << context();
            ASSERT_TRUE(expected >= range.min && expected <= range.max) << context();
            ASSERT_TRUE(!even || expected % 2 == 0) << context();
        }
    }
}

}  // namespace
}  // namespace tilescope
