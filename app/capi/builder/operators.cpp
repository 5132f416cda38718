#include "app/capi/builder/operators.h"

#include <algorithm>
#include <cmath>

#include "core/ir/diagnostic.h"
#include "core/ir/text.h"
#include "core/ir/visit.h"

namespace tilescope::frontend {
namespace {

using enum ExprKind;

constexpr std::int64_t maxLanes = 256;
constexpr int maxMultipliedPower = 8;

const std::unordered_map<std::string_view, ExprKind> operatorKinds = {
    {"add", Add},
    {"sub", Sub},
    {"mul", Mul},
    {"div", Div},
    {"floordiv", FloorDiv},
    {"floormod", FloorMod},
    {"truncdiv", TruncDiv},
    {"truncmod", TruncMod},
    {"min", Min},
    {"max", Max},
    {"bitand", BitAnd},
    {"bitor", BitOr},
    {"bitxor", BitXor},
    {"shl", Shl},
    {"shr", Shr},
    {"eq", Eq},
    {"ne", Ne},
    {"lt", Lt},
    {"le", Le},
    {"gt", Gt},
    {"ge", Ge},
    {"and", And},
    {"or", Or},
    {"neg", Neg},
    {"not", Not},
    {"bitnot", BitNot},
    {"select", Select},
    {"shuffle_index", ShuffleIndex},
    {"shuffle_up", ShuffleUp},
    {"shuffle_down", ShuffleDown},
    {"shuffle_xor", ShuffleXor},
    {"ballot", Ballot},
    {"vote_any", VoteAny},
    {"vote_all", VoteAll},
    {"active_mask", ActiveMask},
    {"clock", Clock},
};

const std::vector<Var>& laneVariables() {
    static const std::vector<Var> variables = [] {
        std::vector<Var> made;
        for (std::int64_t lanes = 0; lanes <= maxLanes; ++lanes) {
            made.push_back(Expr(std::make_shared<const ExprNode>(
                ExprNode{.kind = Variable, .name = fmt::format("lane_of_{}", lanes), .intValue = lanes})));
        }
        return made;
    }();
    return variables;
}

/// Float literals are float32, but beside a float64 they keep all their digits.
Exprs typeLiterals(const std::vector<Operand>& operands) {
    const bool precise = std::ranges::any_of(
        operands, [](const Operand& operand) { return !operand.isLiteral && operand.value->type == DType::Float64; });
    Exprs values;
    for (const Operand& operand : operands) {
        values.push_back(precise && operand.isLiteral ? operand.value : asValue(operand.typed()));
    }
    return values;
}

/// Masking or shifting right by a literal cannot leave the other operand's type, so it keeps that type.
void narrowBitLiteral(ExprKind kind, const std::vector<Operand>& operands, Exprs& values) {
    const bool masks = kind == BitAnd || kind == BitOr || kind == BitXor;
    for (const int side : {0, 1}) {
        const DType other = values[1 - side]->type;
        const auto literal = operands[side].isLiteral ? asInt(values[side]) : std::nullopt;
        if ((masks || (kind == Shr && side == 1)) && literal && !operands[1 - side].isLiteral && isInteger(other) &&
            wrapTo(other, *literal) == *literal) {
            values[side] = intImm(other, *literal);
        }
    }
}

Expr floatDivision(ExprKind kind, const Expr& a, const Expr& b) {
    switch (kind) {
        case FloorDiv: return math("floor", {a / b});
        case FloorMod: return a - math("floor", {a / b}) * b;
        case TruncDiv: return a / b;
        default: return math("fmod", {a, b});
    }
}

Expr applyBinary(ExprKind kind, Expr a, const Expr& b) {
    const DType type = promote(a->type, b->type);
    if (isFloat(type) && isIntegerDivision(kind)) {
        return floatDivision(kind, a, b);
    }
    if (isIntegerDivision(kind) && isInt(b, 0)) {
        fail("type", {}, "{} is divided by zero", toString(a));
    }
    if (type == DType::Bool && (kind == BitAnd || kind == BitOr)) {
        return binary(kind == BitAnd ? And : Or, a, b);
    }
    if ((kind == Shl || kind == Shr) && isInteger(type) && bytesOf(type) > bytesOf(a->type)) {
        a = cast(type, a);
    }
    if (!isFloat(type) && (kind == Eq || kind == Ne) && same(a, b) && isPure(a)) {
        return boolImm(kind == Eq);
    }
    return binary(kind, a, b);
}

Expr power(const Expr& base, const Expr& exponent) {
    const double count = exponent->kind == FloatImm ? exponent->floatValue : asInt(exponent).value_or(-1);
    if (count < 0 || count > maxMultipliedPower || count != std::floor(count)) {
        return math("pow", {base, exponent});
    }
    const Expr factor = isFloat(exponent->type) && !isFloat(base->type) ? cast(exponent->type, base) : base;
    Expr result = count == 0 ? constant(factor->type, 1) : factor;
    for (int i = 1; i < count; ++i) {
        result = result * factor;
    }
    return result;
}

void requireOperands(std::string_view name, const Exprs& values, std::size_t count) {
    if (values.size() != count) {
        fail("type", {}, "'{}' takes {} arguments, not {}", name, count, values.size());
    }
}

Expr applyFunction(std::string_view name, const Exprs& values) {
    if (name == "pow") {
        requireOperands(name, values, 2);
        return power(values[0], values[1]);
    }
    if (name == "nextafter" && !values.empty() && isNarrowFloat(values[0]->type)) {
        // Narrow floats are computed in float32, whose step would be rounded away.
        fail("unsupported", {}, "nextafter needs float32 or float64, not {}", nameOf(values[0]->type));
    }
    const bool rounds = name == "floor" || name == "ceil" || name == "trunc" || name == "round" || name == "nearbyint";
    return rounds && values.size() == 1 && !isFloat(values[0]->type) ? values[0] : math(name, values);
}

DType unsignedOf(int bits) {
    return bits == 8 ? DType::UInt8 : bits == 16 ? DType::UInt16 : bits == 32 ? DType::UInt32 : DType::UInt64;
}

/// Piece `piece`, of `width` bits, of an unsigned scalar or vector whose lowest lane comes first.
Expr regroupBits(const Expr& bits, int width, const Expr& piece) {
    const int from = bitsOf(bits->type);
    if (width < from) {
        return cast(unsignedOf(width), extractLane(bits, piece / (from / width)) >> piece % (from / width) * width);
    }
    Expr joined = intImm(unsignedOf(width), 0);
    for (int part = 0; part < width / from; ++part) {
        joined = joined | cast(joined->type, extractLane(bits, piece * (width / from) + part)) << part * from;
    }
    return joined;
}

}  // namespace

Expr Operand::typed() const {
    return isLiteral && value->type == DType::Float64 ? cast(DType::Float32, value) : value;
}

Expr applyOperator(std::string_view name, const std::vector<Operand>& operands) {
    Exprs values = typeLiterals(operands);
    const auto found = operatorKinds.find(name);
    if (found == operatorKinds.end()) {
        return applyFunction(name, values);
    }
    const ExprKind kind = found->second;
    if (kind > Select) {
        return intrinsic(kind, std::move(values));
    }
    requireOperands(name, values, kind == Select ? 3 : isBinary(kind) ? 2 : 1);
    if (kind == Select) {
        return choose(values[0], values[1], values[2]);
    }
    if (!isBinary(kind)) {
        return unary(kind, values[0]);
    }
    narrowBitLiteral(kind, operands, values);
    return applyBinary(kind, values[0], values[1]);
}

Expr choose(const Expr& condition, const Expr& then, const Expr& otherwise) {
    const bool logical = then->type == DType::Bool && otherwise->type == DType::Bool;
    if (logical && isInt(otherwise, 0)) {
        return both(condition, then);
    }
    if (logical && isInt(then, 1)) {
        return either(condition, otherwise);
    }
    return select(condition, asValue(then), asValue(otherwise));
}

Expr extractLane(const Expr& vector, const Expr& lane) {
    const Expr value = asValue(vector);
    const Var own = laneOf(value);
    return own ? substitute(value, {{own, lane}}) : value;
}

Expr reinterpretOperand(DType type, std::int64_t lanes, const Expr& operand) {
    const Expr value = asValue(operand);
    const int from = bitsOf(value->type);
    const int to = bitsOf(type);
    const Var given = laneOf(value);
    if (from != to && (given ? lanesIn(given) : 1) * from == lanes * to) {
        return reinterpret(type,
                           regroupBits(reinterpret(unsignedOf(from), value), to, lanes > 1 ? laneVariable(lanes) : 0));
    }
    // Shifting a narrow integer left by a literal widens it here, but not in TVM, whose users then reinterpret it.
    const bool widened = value->type == DType::Int32 && value->kind != Load && value->kind != Cast;
    return reinterpret(type, widened && to < from ? cast(unsignedOf(to), value) : value);
}

Expr asValue(const Expr& expr) {
    if (expr->kind != Region) {
        return expr;
    }
    const std::vector<int> dims = tileDims(expr);
    if (dims.empty()) {
        return load(expr->buffer, cornerOf(expr));
    }
    const auto lanes = asInt(extentsOf(expr)[dims[0]]);
    if (dims.size() > 1 || !lanes) {
        fail("type", {}, "{} has the shape {}, so it is not a value; index it, or use a tile operation", toString(expr),
             toString(extentsOf(expr)));
    }
    return load(expr->buffer, indicesAt(expr, {laneVariable(*lanes)}));
}

Var laneVariable(std::int64_t lanes) {
    if (lanes < 1 || lanes > maxLanes) {
        fail("unsupported", {}, "a vector has 1 to {} lanes, not {}", maxLanes, lanes);
    }
    return laneVariables()[lanes];
}

std::int64_t lanesIn(const Var& lane) {
    return lane->intValue;
}

Var laneOf(const Expr& expr) {
    Var lane;
    forEachExpr(expr, [&](const Expr& part) {
        if (part->kind != Variable || lanesIn(part) == 0) {
            return;
        }
        if (lane && lane != part) {
            fail("shape", {}, "vectors of {} and {} lanes cannot be combined", lanesIn(lane), lanesIn(part));
        }
        lane = part;
    });
    return lane;
}

}  // namespace tilescope::frontend
