#include "core/ir/expr.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/ir/diagnostic.h"
#include "core/ir/fold.h"
#include "core/ir/math.h"
#include "core/ir/text.h"

namespace tilescope {
namespace {

using enum ExprKind;

Expr makeNode(ExprNode node) {
    return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

Expr makeNode(ExprKind kind, DType type, Exprs args) {
    return makeNode({.kind = kind, .type = type, .args = std::move(args)});
}

/// Index arithmetic makes the same few constants over and over, so those are shared.
const Exprs& smallIntegers() {
    constexpr int count = 257;
    static const Exprs integers = [] {
        Exprs made;
        for (int value = 0; value < count; ++value) {
            made.push_back(makeNode({.kind = IntImm, .type = DType::Int32, .intValue = value}));
        }
        return made;
    }();
    return integers;
}

void requireValue(const Expr& expr) {
    ensure(static_cast<bool>(expr), "an operand is set");
    if (expr->kind == Region || expr->type == DType::Void || expr->type > DType::Float64) {
        fail("type", {}, "{} is not a number", toString(expr));
    }
}

void requireInteger(const Expr& expr, std::string_view what) {
    requireValue(expr);
    if (isFloat(expr->type)) {
        fail("type", {}, "{} must be an integer, but {} is {}", what, toString(expr), nameOf(expr->type));
    }
}

/// Indices narrower than int32 are widened, so that index arithmetic does not wrap.
Exprs asIndices(const Buffer& buffer, Exprs indices, std::size_t perDimension) {
    ensure(buffer != nullptr, "an access has a buffer");
    if (indices.size() != perDimension * buffer->shape.size()) {
        fail("shape", {}, "'{}' has shape {}, so it needs {} indices, not {}", buffer->name, toString(buffer->shape),
             buffer->shape.size(), indices.size() / perDimension);
    }
    for (Expr& index : indices) {
        requireInteger(index, "an index");
        if (bytesOf(index->type) < 4) {
            index = cast(DType::Int32, index);
        }
    }
    return indices;
}

/// x + 0 and its like, for integers and bools of one type. Null if no identity applies.
Expr applyIdentity(ExprKind kind, const Expr& a, const Expr& b) {
    const auto pick = [&](std::int64_t neutral, bool commutes) {
        return isInt(b, neutral) ? a : commutes && isInt(a, neutral) ? b : Expr();
    };
    switch (kind) {
        case Add:
        case BitOr:
        case BitXor: return pick(0, true);
        case Sub:
        case Shl:
        case Shr: return pick(0, false);
        case Mul: return isInt(a, 0) ? a : isInt(b, 0) ? b : pick(1, true);
        case FloorDiv:
        case TruncDiv: return pick(1, false);
        case FloorMod:
        case TruncMod: return isInt(b, 1) ? intImm(a->type, 0) : Expr();
        case And: return isInt(a, 0) ? a : isInt(b, 0) ? b : pick(1, true);
        case Or: return isInt(a, 1) ? a : isInt(b, 1) ? b : pick(0, true);
        default: return {};
    }
}

/// A large odd factor is a hash's, not a stride, and a hash means to wrap.
bool isHashFactor(const Expr& factor) {
    constexpr std::int64_t smallest = 1 << 16;
    const auto value = asInt(factor);
    return factor->type == DType::Int32 && value && *value % 2 != 0 && std::abs(*value) > smallest;
}

DType operandType(ExprKind kind, const Expr& a, const Expr& b) {
    if (kind == And || kind == Or) {
        return DType::Bool;
    }
    const bool bitwise = kind >= BitAnd && kind <= Shr;
    if (bitwise || isIntegerDivision(kind)) {
        requireInteger(a, "an operand of this operator");
        requireInteger(b, "an operand of this operator");
    }
    const bool shift = kind == Shl || kind == Shr;
    const DType type = shift ? a->type : promote(a->type, b->type);
    if (kind == Div && !isFloat(type)) {
        fail("type", {}, "'/' needs a float, but {} and {} are integers; use '//' or cast one", toString(a),
             toString(b));
    }
    const bool keepsBool = (bitwise && !shift) || isComparison(kind);
    return type == DType::Bool && !keepsBool ? DType::Int32 : type;
}

Expr castConstant(DType type, const Expr& value) {
    if (value->kind == IntImm) {
        if (!isFloat(type)) {
            return intImm(type, value->intValue);
        }
        return floatImm(type, value->type == DType::UInt64
                                  ? static_cast<double>(static_cast<std::uint64_t>(value->intValue))
                                  : static_cast<double>(value->intValue));
    }
    return constant(type, value->floatValue);
}

struct Signature {
    std::vector<DType> operands;  // Void: left as it is
    DType result;                 // Void: the type of the second operand
};

Signature signatureOf(ExprKind kind) {
    using enum DType;
    switch (kind) {
        case ShuffleIndex:
        case ShuffleUp:
        case ShuffleDown:
        case ShuffleXor: return {{UInt32, Void, Int32, Int32}, Void};
        case Ballot: return {{UInt32, Bool}, UInt32};
        case VoteAny:
        case VoteAll: return {{UInt32, Bool}, Bool};
        case ActiveMask: return {{}, UInt32};
        case InThreads: return {{Int32, Int32}, Bool};
        case GridDim: return {{Int32}, Int32};
        case SmCount:
        case SmId: return {{}, Int32};
        case Clock:
        case GlobalTimer: return {{}, UInt64};
        case SharedAddress: return {{Void}, UInt32};
        case MatrixDescriptor: return {{Void, Int32, Int32, Int32}, UInt64};
        default: fail("internal", {}, "expression kind {} is not an intrinsic", static_cast<int>(kind));
    }
}

}  // namespace

Expr::Expr(int value) : Expr(intImm(DType::Int32, value)) {}

Expr::Expr(std::int64_t value)
    : Expr(intImm(value == static_cast<std::int32_t>(value) ? DType::Int32 : DType::Int64, value)) {}

Expr intImm(DType type, std::int64_t value) {
    ensure(isInteger(type) || type == DType::Bool, "an integer constant has an integer type");
    if (type == DType::Int32 && value >= 0 && value < std::ssize(smallIntegers())) {
        return smallIntegers()[value];
    }
    return makeNode({.kind = IntImm, .type = type, .intValue = wrapTo(type, value)});
}

Expr floatImm(DType type, double value) {
    ensure(isFloat(type), "a float constant has a float type");
    return makeNode({.kind = FloatImm, .type = type, .floatValue = roundTo(type, value)});
}

Expr boolImm(bool value) {
    return intImm(DType::Bool, value ? 1 : 0);
}

Expr constant(DType type, double value) {
    if (isFloat(type)) {
        return floatImm(type, value);
    }
    if (type == DType::Bool) {
        return boolImm(value != 0);
    }
    if (std::isnan(value)) {
        return intImm(type, 0);
    }
    const double limit = std::ldexp(1.0, bitsOf(type) - (isSigned(type) ? 1 : 0));
    if (value >= limit) {
        return highestValue(type);
    }
    if (value <= (isSigned(type) ? -limit : 0)) {
        return lowestValue(type);
    }
    return intImm(type, value < 0 ? static_cast<std::int64_t>(value)
                                  : static_cast<std::int64_t>(static_cast<std::uint64_t>(value)));
}

Expr lowestValue(DType type) {
    if (isFloat(type)) {
        return floatImm(type, -std::numeric_limits<double>::infinity());
    }
    return intImm(type, isSigned(type) ? std::numeric_limits<std::int64_t>::min() >> (64 - bitsOf(type)) : 0);
}

Expr highestValue(DType type) {
    if (isFloat(type)) {
        return floatImm(type, std::numeric_limits<double>::infinity());
    }
    return intImm(type, ~lowestValue(type)->intValue);
}

Var makeVar(std::string name, DType type) {
    return makeNode({.kind = Variable, .type = type, .name = std::move(name)});
}

Expr load(Buffer buffer, Exprs indices) {
    Exprs args = asIndices(buffer, std::move(indices), 1);
    const DType type = buffer->type;
    return makeNode({.kind = Load, .type = type, .args = std::move(args), .buffer = std::move(buffer)});
}

Expr region(Buffer buffer, Exprs corner, Exprs extents) {
    ensure(corner.size() == extents.size(), "a region has one extent for each index");
    corner.insert(corner.end(), extents.begin(), extents.end());
    Exprs args = asIndices(buffer, std::move(corner), 2);
    const DType type = buffer->type;
    return makeNode({.kind = Region, .type = type, .args = std::move(args), .buffer = std::move(buffer)});
}

Expr wholeRegion(const Buffer& buffer) {
    return region(buffer, Exprs(buffer->shape.size(), 0), buffer->shape);
}

Expr elementRegion(Buffer buffer, Exprs indices, std::int64_t lastExtent) {
    Exprs extents(indices.size(), 1);
    if (!extents.empty()) {
        extents.back() = lastExtent;
    }
    return region(std::move(buffer), std::move(indices), std::move(extents));
}

Expr binary(ExprKind kind, Expr a, Expr b) {
    ensure(isBinary(kind), "the operator is binary");
    requireValue(a);
    requireValue(b);
    const DType type = operandType(kind, a, b);
    a = cast(type, std::move(a));
    b = cast(type, std::move(b));
    const DType result = isComparison(kind) ? DType::Bool : type;
    if (!isFloat(type)) {
        if (a->kind == IntImm && b->kind == IntImm) {
            if (const auto folded = foldBinary(kind, type, a->intValue, b->intValue)) {
                return intImm(result, *folded);
            }
        }
        if (Expr simpler = applyIdentity(kind, a, b)) {
            return simpler;
        }
        if (kind == Mul && (isHashFactor(a) || isHashFactor(b))) {
            // Unsigned, neither the simplifier nor the CUDA compiler may assume that it does not overflow.
            return cast(type, cast(DType::UInt32, a) * cast(DType::UInt32, b));
        }
    }
    return makeNode(kind, result, {std::move(a), std::move(b)});
}

Expr unary(ExprKind kind, Expr a) {
    ensure(kind >= Neg && kind <= BitNot, "the operator is unary");
    requireValue(a);
    if (kind == BitNot) {
        requireInteger(a, "the operand of '~'");
        kind = a->type == DType::Bool ? Not : kind;
    }
    const DType type = kind == Not ? DType::Bool : a->type == DType::Bool ? DType::Int32 : a->type;
    a = cast(type, std::move(a));
    if (a->kind == IntImm) {
        return intImm(type, foldUnary(kind, type, a->intValue));
    }
    if (a->kind == FloatImm) {
        return floatImm(type, -a->floatValue);
    }
    return a->kind == kind ? a->args[0] : makeNode(kind, type, {std::move(a)});
}

Expr select(Expr condition, Expr then, Expr otherwise) {
    requireValue(then);
    requireValue(otherwise);
    const DType type = promote(then->type, otherwise->type);
    Exprs args{cast(DType::Bool, std::move(condition)), cast(type, std::move(then)), cast(type, std::move(otherwise))};
    if (const auto known = asInt(args[0])) {
        return args[*known != 0 ? 1 : 2];
    }
    return makeNode(Select, type, std::move(args));
}

Expr cast(DType type, Expr value) {
    requireValue(value);
    if (value->type == type) {
        return value;
    }
    if (type == DType::Void || type > DType::Float64) {
        fail("type", {}, "{} cannot be converted to {}", toString(value), nameOf(type));
    }
    if (value->kind == IntImm || value->kind == FloatImm) {
        return castConstant(type, value);
    }
    return makeNode(Cast, type, {std::move(value)});
}

Expr reinterpret(DType type, Expr value) {
    requireValue(value);
    if (bytesOf(type) != bytesOf(value->type) || type > DType::Float64) {
        fail("type", {}, "{} has {} bits, so it cannot be reinterpreted as {}, which has {}", nameOf(value->type),
             bitsOf(value->type), nameOf(type), bitsOf(type));
    }
    if (!isFloat(type) && !isFloat(value->type)) {
        return cast(type, std::move(value));
    }
    return value->type == type ? value : makeNode(Reinterpret, type, {std::move(value)});
}

Expr math(std::string_view name, Exprs args) {
    const MathFunction* function = findMathFunction(name);
    if (function == nullptr) {
        fail("unsupported", {}, "there is no function '{}'", name);
    }
    if (std::ssize(args) != function->arity) {
        fail("type", {}, "'{}' takes {} arguments, not {}", name, function->arity, args.size());
    }
    DType type = DType::Bool;
    for (const Expr& arg : args) {
        requireValue(arg);
        type = promote(type, arg->type);
    }
    const MathClass kind = function->kind;
    if (kind == MathClass::BitCount || kind == MathClass::Bits) {
        for (const Expr& arg : args) {
            requireInteger(arg, fmt::format("an argument of '{}'", name));
        }
    } else if (kind != MathClass::Number && !isFloat(type)) {
        type = DType::Float32;
    }
    for (Expr& arg : args) {
        const bool widened = kind == MathClass::Bits && bytesOf(arg->type) < 4;
        arg = cast(kind != MathClass::Bits ? type : widened ? DType::Int32 : arg->type, arg);
    }
    type = kind == MathClass::FloatTest ? DType::Bool : kind == MathClass::BitCount ? DType::Int32 : args.back()->type;
    return makeNode({.kind = Math, .type = type, .args = std::move(args), .name = std::string(name)});
}

Expr intrinsic(ExprKind kind, Exprs args) {
    const Signature signature = signatureOf(kind);
    if (args.size() != signature.operands.size()) {
        fail("type", {}, "this function takes {} arguments, not {}", signature.operands.size(), args.size());
    }
    for (std::size_t i = 0; i < args.size(); ++i) {
        if (signature.operands[i] != DType::Void) {
            args[i] = cast(signature.operands[i], args[i]);
        }
    }
    if (kind == SharedAddress || kind == MatrixDescriptor) {
        if (args[0]->kind != Load || args[0]->buffer->scope != Scope::Shared) {
            fail("type", {}, "{} is not an element of shared memory", toString(args[0]));
        }
    }
    if ((kind == InThreads || kind == GridDim) && !asShape(args)) {
        fail("type", {}, "{} must be constants", toString(args));
    }
    const DType type = signature.result == DType::Void ? args[1]->type : signature.result;
    return makeNode(kind, type, std::move(args));
}

Expr withArgs(const Expr& expr, Exprs args, const Buffer& buffer) {
    const Buffer& accessed = buffer ? buffer : expr->buffer;
    if (args == expr->args && accessed == expr->buffer) {
        return expr;
    }
    switch (expr->kind) {
        case Load: return load(accessed, std::move(args));
        case Region: {
            const auto middle = args.begin() + std::ssize(args) / 2;
            return region(accessed, {args.begin(), middle}, {middle, args.end()});
        }
        case Neg:
        case Not:
        case BitNot: return unary(expr->kind, args[0]);
        case Select: return select(args[0], args[1], args[2]);
        case Cast: return cast(expr->type, args[0]);
        case Reinterpret: return reinterpret(expr->type, args[0]);
        case Math: return math(expr->name, std::move(args));
        default: return isBinary(expr->kind) ? binary(expr->kind, args[0], args[1]) : intrinsic(expr->kind, args);
    }
}

Expr operator+(const Expr& a, const Expr& b) {
    return binary(Add, a, b);
}

Expr operator-(const Expr& a, const Expr& b) {
    return binary(Sub, a, b);
}

Expr operator*(const Expr& a, const Expr& b) {
    return binary(Mul, a, b);
}

Expr operator/(const Expr& a, const Expr& b) {
    return binary(isFloat(a->type) || isFloat(b->type) ? Div : FloorDiv, a, b);
}

Expr operator%(const Expr& a, const Expr& b) {
    return binary(FloorMod, a, b);
}

Expr operator&(const Expr& a, const Expr& b) {
    return binary(BitAnd, a, b);
}

Expr operator|(const Expr& a, const Expr& b) {
    return binary(BitOr, a, b);
}

Expr operator^(const Expr& a, const Expr& b) {
    return binary(BitXor, a, b);
}

Expr operator<<(const Expr& a, const Expr& b) {
    return binary(Shl, a, b);
}

Expr operator>>(const Expr& a, const Expr& b) {
    return binary(Shr, a, b);
}

Expr minimum(const Expr& a, const Expr& b) {
    return binary(Min, a, b);
}

Expr maximum(const Expr& a, const Expr& b) {
    return binary(Max, a, b);
}

Expr eq(const Expr& a, const Expr& b) {
    return binary(Eq, a, b);
}

Expr ne(const Expr& a, const Expr& b) {
    return binary(Ne, a, b);
}

Expr lt(const Expr& a, const Expr& b) {
    return binary(Lt, a, b);
}

Expr le(const Expr& a, const Expr& b) {
    return binary(Le, a, b);
}

Expr gt(const Expr& a, const Expr& b) {
    return binary(Gt, a, b);
}

Expr ge(const Expr& a, const Expr& b) {
    return binary(Ge, a, b);
}

Expr both(const Expr& a, const Expr& b) {
    return binary(And, a, b);
}

Expr either(const Expr& a, const Expr& b) {
    return binary(Or, a, b);
}

Expr ceilDiv(const Expr& a, const Expr& b) {
    return binary(FloorDiv, a + (b - 1), b);
}

Expr negate(const Expr& condition) {
    return unary(Not, condition);
}

bool same(const Expr& a, const Expr& b) {
    if (a == b) {
        return true;
    }
    return a && b && a->kind == b->kind && a->kind != Variable && a->type == b->type && a->buffer == b->buffer &&
           a->intValue == b->intValue && a->name == b->name &&
           std::bit_cast<std::uint64_t>(a->floatValue) == std::bit_cast<std::uint64_t>(b->floatValue) &&
           same(a->args, b->args);
}

bool same(const Exprs& a, const Exprs& b) {
    return std::ranges::equal(a, b, [](const Expr& x, const Expr& y) { return same(x, y); });
}

std::optional<std::int64_t> asInt(const Expr& expr) {
    return expr && expr->kind == IntImm ? std::optional(expr->intValue) : std::nullopt;
}

bool isInt(const Expr& expr, std::int64_t value) {
    return asInt(expr) == value;
}

bool isPlainZero(const Expr& value) {
    return isInt(value, 0) ||
           (value->kind == ExprKind::FloatImm && value->floatValue == 0 && !std::signbit(value->floatValue));
}

bool isBinary(ExprKind kind) {
    return kind >= Add && kind <= Or;
}

bool isIntegerDivision(ExprKind kind) {
    return kind >= FloorDiv && kind <= TruncMod;
}

bool isComparison(ExprKind kind) {
    return kind >= Eq && kind <= Ge;
}

bool isWarpCollective(ExprKind kind) {
    return kind >= ShuffleIndex && kind <= ActiveMask;
}

}  // namespace tilescope
