#include "codegen/cuda/expressions.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen/cuda/names.h"
#include "core/arith/linear.h"
#include "core/ir/diagnostic.h"
#include "core/ir/math.h"

namespace tilescope::cuda {
namespace {

using enum ExprKind;

constexpr std::int64_t largestInt32 = std::numeric_limits<std::int32_t>::max();

Expr widened(const Expr& expr) {
    return bytesOf(expr->type) >= 4 ? expr : cast(isFloat(expr->type) ? DType::Float32 : DType::Int32, expr);
}

DType unsignedOfSize(int bytes) {
    return bytes == 1 ? DType::UInt8 : bytes == 2 ? DType::UInt16 : bytes == 4 ? DType::UInt32 : DType::UInt64;
}

/// int64 for a tensor that may have an element 2^31 or more from its start.
DType indexTypeOf(const Buffer& buffer) {
    if (buffer->scope != Scope::Global) {
        return DType::Int32;
    }
    const auto shape = asShape(buffer->shape);
    const auto strides = asShape(stridesOf(buffer));
    if (!shape || !strides) {
        const bool sizeFits = buffer->shape.size() == 1 && buffer->strides.empty() &&
                              bytesOf(buffer->shape[0]->type) <= 4 && isSigned(buffer->shape[0]->type);
        return sizeFits ? DType::Int32 : DType::Int64;
    }
    std::int64_t span = 0;
    for (std::size_t dim = 0; dim < shape->size(); ++dim) {
        span += ((*shape)[dim] - 1) * std::abs((*strides)[dim]);
    }
    return span < largestInt32 ? DType::Int32 : DType::Int64;
}

Expr flatIndex(const Expr& place) {
    const Buffer& buffer = place->buffer;
    if (buffer->scope == Scope::Fragment || buffer->scope == Scope::Tensor) {
        fail("unsupported", {}, "the {} buffer '{}' has not been lowered", nameOf(buffer->scope), buffer->name);
    }
    return offsetOf(buffer, cornerOf(place), indexTypeOf(buffer));
}

}  // namespace

ExprPrinter::ExprPrinter(const Module& module, const Kernel& kernel, Helpers& helpers)
    : m_kernel(kernel), m_helpers(helpers), m_fastMath(module.options.flag("fast_math")), m_ranges(module, kernel) {}

const std::string& ExprPrinter::declare(const Var& var) {
    return m_names.declare(var.get(), safeName(var->name));
}

const std::string& ExprPrinter::declare(const Buffer& buffer) {
    return m_names.declare(buffer.get(), safeName(buffer->name));
}

const Var& ExprPrinter::useWarpIndex() {
    m_warp = makeVar("warp");
    m_ranges.bindRange(m_warp, {0, m_kernel.threads / warpSize - 1});
    return m_warp;
}

std::string ExprPrinter::text(const Expr& expr) {
    return print(expr).text;
}

std::string ExprPrinter::start(const Buffer& buffer) const {
    return (isScalarVariable(buffer) ? "&" : "") + m_names.nameOf(buffer.get(), buffer->name);
}

std::string ExprPrinter::element(const Expr& place) {
    const Buffer& buffer = place->buffer;
    const std::string& name = m_names.nameOf(buffer.get(), buffer->name);
    return isScalarVariable(buffer) ? name : fmt::format("{}[{}]", name, text(flatIndex(place)));
}

std::string ExprPrinter::address(const Expr& place) {
    const auto [base, step] = splitIndex(place);
    if (!isInt(base, 0) && !asInt(step)) {
        return fmt::format("{} + {}", pointer(place->buffer, base), operand(step, Precedence::Product));
    }
    return pointer(place->buffer, flatIndex(place));
}

std::string ExprPrinter::pointer(const Buffer& buffer, const Expr& index) {
    return isInt(index, 0) ? start(buffer) : fmt::format("&{}[{}]", start(buffer), text(index));
}

/// Added to a pointer, the terms that unrolling makes constant end up in the instruction. Left within the index, they
/// often cost each copy of the statement its own arithmetic and register.
ExprPrinter::SplitIndex ExprPrinter::splitIndex(const Expr& place) const {
    const Expr index = flatIndex(place);
    if (place->buffer->scope == Scope::Local || !Linear::suits(index->type)) {
        return {index, 0};
    }
    Linear base = Linear::of(index);
    Linear step{.type = base.type};
    const auto varies = [&](const Expr& part) {
        return part->args.empty() ? !asInt(part) && !m_unrolled.contains(part) : !isBinary(part->kind);
    };
    std::erase_if(base.terms, [&](const Term& term) {
        const bool constant = !anyExpr(m_ranges.expandLets(term.atom), varies);
        if (constant) {
            step.terms.push_back(term);
        }
        return constant;
    });
    return step.terms.empty() ? SplitIndex{index, 0} : SplitIndex{base.toExpr(), step.toExpr()};
}

/// `expr` as a function of the warp index, if it divides or bounds the thread index by whole warps. Else null.
Expr ExprPrinter::byWarp(const Expr& expr) const {
    const bool applies = expr->kind == FloorDiv || expr->kind == Lt || expr->kind == Ge;
    if (!m_warp || !applies || expr->args[0]->type != DType::Int32 ||
        asInt(expr->args[1]).value_or(1) % warpSize != 0) {
        return {};
    }
    const std::int64_t offset = m_ranges.constantValue(expr->args[0] - m_kernel.threadIndex).value_or(1);
    if (offset % warpSize != 0 || m_ranges.constantValue(m_kernel.threadIndex)) {
        return {};
    }
    const Expr warp = offset < 0 ? m_warp - -offset / warpSize : m_warp + offset / warpSize;
    return binary(expr->kind, warp, expr->args[1]->intValue / warpSize);
}

ExprPrinter::Code ExprPrinter::print(const Expr& expr) {
    if (const Expr uniform = byWarp(expr)) {
        return print(uniform);
    }
    const Exprs& args = expr->args;
    switch (expr->kind) {
        case IntImm: return printInteger(expr);
        case FloatImm: return printFloat(expr);
        case Variable: return {m_names.nameOf(expr.get(), expr->name)};
        case Load: return {element(expr)};
        case Region: return {address(expr), Precedence::Sum};
        case Neg: return narrow(expr->type, {"-" + operand(args[0], Precedence::Primary), Precedence::Prefix});
        case Not: return {"!" + operand(args[0], Precedence::Prefix), Precedence::Prefix};
        case BitNot: return narrow(expr->type, {"~" + operand(args[0], Precedence::Prefix), Precedence::Prefix});
        case Select:
            return {fmt::format("{} ? {} : {}", operand(args[0], Precedence::Or), operand(args[1], Precedence::Or),
                                text(args[2])),
                    Precedence::Conditional};
        case Cast: return printCast(expr);
        case Reinterpret: return call(fmt::format("bit_cast<{}>", typeName(expr->type)), args);
        case Math: return printMath(expr);
        default: return isBinary(expr->kind) ? printBinary(expr) : printIntrinsic(expr);
    }
}

std::string ExprPrinter::operand(const Expr& expr, Precedence loosest) {
    const Code code = print(expr);
    return code.precedence < loosest ? "(" + code.text + ")" : code.text;
}

ExprPrinter::Code ExprPrinter::call(std::string_view function, const Exprs& args) {
    std::vector<std::string> texts;
    for (const Expr& arg : args) {
        texts.push_back(text(arg));
    }
    return {fmt::format("{}({})", function, fmt::join(texts, ", "))};
}

/// Parentheses go where C++ needs them, and where few readers know its rules: around whatever meets a bit
/// operator or a shift, and around && within ||.
ExprPrinter::Code ExprPrinter::infix(const Expr& a, std::string_view symbol, const Expr& b, Precedence precedence) {
    using enum Precedence;
    const bool bitwise = (precedence >= BitOr && precedence <= BitAnd) || precedence == Shift;
    const Precedence tighter = bitwise                    ? Prefix
                               : precedence <= And        ? Comparison
                               : precedence == Comparison ? Sum
                                                          : static_cast<Precedence>(static_cast<int>(precedence) + 1);
    const Code left = print(a);
    const bool chains = left.precedence == precedence && precedence != Comparison;
    return {fmt::format(fmt::runtime(chains || left.precedence >= tighter ? "{} {} {}" : "({}) {} {}"), left.text,
                        symbol, operand(b, tighter)),
            precedence};
}

ExprPrinter::Code ExprPrinter::convert(DType type, const Code& code) {
    return {fmt::format("{}({})", typeName(type), code.text)};
}

/// C++ computes on narrow types in int or float.
ExprPrinter::Code ExprPrinter::narrow(DType type, const Code& code) {
    return bytesOf(type) < 4 ? convert(type, code) : code;
}

ExprPrinter::Code ExprPrinter::printInteger(const Expr& expr) {
    const std::int64_t value = expr->intValue;
    const DType type = expr->type;
    if (type == DType::Bool) {
        return {value != 0 ? "true" : "false"};
    }
    if (bytesOf(type) < 4) {
        return convert(type, {std::to_string(value)});
    }
    if (isUnsigned(type)) {
        const auto bits = static_cast<std::uint64_t>(value);
        return {fmt::format(fmt::runtime(bits < 0xffff ? "{}{}" : "{:#x}{}"), bits, bytesOf(type) == 8 ? "ull" : "u")};
    }
    const std::string_view suffix = bytesOf(type) == 8 ? "ll" : "";
    if (value == lowestValue(type)->intValue) {
        return {fmt::format("{}{} - 1", value + 1, suffix), Precedence::Sum};  // its magnitude has no literal
    }
    return {fmt::format("{}{}", value, suffix), value < 0 ? Precedence::Prefix : Precedence::Primary};
}

ExprPrinter::Code ExprPrinter::printFloat(const Expr& expr) {
    const double value = expr->floatValue;
    const bool isDouble = expr->type == DType::Float64;
    const Precedence precedence = std::signbit(value) ? Precedence::Prefix : Precedence::Primary;
    if (!std::isfinite(value)) {
        const Code special{std::isnan(value) ? "not_a_number()" : value < 0 ? "-infinity()" : "infinity()", precedence};
        return expr->type == DType::Float32 ? special : convert(expr->type, special);
    }
    std::string digits = isDouble ? fmt::format("{}", value) : fmt::format("{}", static_cast<float>(value));
    if (digits.find_first_of(".e") == std::string::npos) {
        digits += ".0";
    }
    return narrow(expr->type, {isDouble ? digits : digits + "f", precedence});
}

ExprPrinter::Code ExprPrinter::printBinary(const Expr& expr) {
    const Expr& a = expr->args[0];
    const Expr& b = expr->args[1];
    const DType type = expr->type;
    if (isFloat(type)) {
        return printFloatArithmetic(expr);
    }
    switch (expr->kind) {
        case Add: return narrow(type, infix(a, "+", b, Precedence::Sum));
        case Sub: return narrow(type, infix(a, "-", b, Precedence::Sum));
        case Mul:  // two uint16 may overflow the int that C++ promotes them to
            return narrow(type, infix(type == DType::UInt16 ? cast(DType::UInt32, a) : a, "*", b, Precedence::Product));
        case TruncDiv: return narrow(type, infix(a, "/", b, Precedence::Product));
        case TruncMod: return narrow(type, infix(a, "%", b, Precedence::Product));
        case FloorDiv:
        case FloorMod: return narrow(type, printFloorDivision(expr));
        case Min: return narrow(type, call("min", {widened(a), widened(b)}));
        case Max: return narrow(type, call("max", {widened(a), widened(b)}));
        case BitAnd: return narrow(type, infix(a, "&", b, Precedence::BitAnd));
        case BitOr: return narrow(type, infix(a, "|", b, Precedence::BitOr));
        case BitXor: return narrow(type, infix(a, "^", b, Precedence::BitXor));
        case Shl:
        case Shr: return printShift(expr);
        case And: return infix(a, "&&", b, Precedence::And);
        case Or: return infix(a, "||", b, Precedence::Or);
        default: {
            constexpr std::string_view symbols[] = {"==", "!=", "<", "<=", ">", ">="};
            return infix(a, symbols[static_cast<int>(expr->kind) - static_cast<int>(Eq)], b, Precedence::Comparison);
        }
    }
}

ExprPrinter::Code ExprPrinter::printFloatArithmetic(const Expr& expr) {
    const Expr& a = expr->args[0];
    const Expr& b = expr->args[1];
    const DType type = expr->type;
    const auto arithmetic = [&](std::string_view helper, std::string_view symbol, Precedence precedence) {
        if (bytesOf(type) != 2) {
            return narrow(type, infix(a, symbol, b, precedence));
        }
        m_helpers.use(fmt::format("{}_{}", helper, nameOf(type)));  // one instruction, with the same rounding
        return infix(a, symbol, b, precedence);
    };
    const bool isDouble = type == DType::Float64;
    switch (expr->kind) {
        case Add: return arithmetic("add", "+", Precedence::Sum);
        case Sub: return arithmetic("subtract", "-", Precedence::Sum);
        case Mul: return arithmetic("multiply", "*", Precedence::Product);
        case Min: return narrow(type, call(isDouble ? "fmin" : "fminf", {a, b}));
        case Max: return narrow(type, call(isDouble ? "fmax" : "fmaxf", {a, b}));
        default:
            return narrow(
                type, m_fastMath && !isDouble ? call("fast_divide", {a, b}) : infix(a, "/", b, Precedence::Product));
    }
}

ExprPrinter::Code ExprPrinter::printFloorDivision(const Expr& expr) {
    const Expr& a = expr->args[0];
    const Expr& b = expr->args[1];
    const bool quotient = expr->kind == FloorDiv;
    if (isUnsigned(expr->type) || (m_ranges.boundsOf(a).min >= 0 && m_ranges.boundsOf(b).min >= 0)) {
        return infix(a, quotient ? "/" : "%", b, Precedence::Product);
    }
    if (const auto divisor = asInt(b); divisor > 0 && std::has_single_bit(static_cast<std::uint64_t>(*divisor))) {
        return quotient ? infix(a, ">>", std::countr_zero(static_cast<std::uint64_t>(*divisor)), Precedence::Shift)
                        : infix(a, "&", intImm(b->type, *divisor - 1), Precedence::BitAnd);
    }
    return call(quotient ? "floor_div" : "floor_mod", {a, b});
}

ExprPrinter::Code ExprPrinter::printShift(const Expr& expr) {
    const Expr& count = expr->args[1];
    const bool left = expr->kind == Shl;
    if (!m_ranges.boundsOf(count).within(0, bitsOf(expr->type) - 1)) {
        return call(left ? "shift_left" : "shift_right", expr->args);
    }
    const Expr plainCount = asInt(count) ? Expr(count->intValue) : count;
    return narrow(expr->type, infix(expr->args[0], left ? "<<" : ">>", plainCount, Precedence::Shift));
}

ExprPrinter::Code ExprPrinter::printCast(const Expr& expr) {
    const Expr& value = expr->args[0];
    const DType from = value->type;
    const DType to = expr->type;
    if (isFloat(from) && isInteger(to)) {
        if (from != DType::Float64 && bytesOf(to) == 4) {
            return call(isSigned(to) ? "__float2int_rz" : "__float2uint_rz", {value});
        }
        return call(fmt::format("truncate_to<{}>", typeName(to)), {widened(value)});
    }
    if (isNarrowFloat(to)) {
        // Integers that float32 must round are beyond the range of every narrow type but bfloat16.
        const bool inexact = to == DType::BFloat16 && isInteger(from) && bytesOf(from) >= 4 &&
                             (from == DType::UInt64 || !m_ranges.boundsOf(value).within(-(1 << 24), 1 << 24));
        if (from == DType::Float64 || inexact) {
            return convert(to, call("round_to_odd", {value}));
        }
    }
    return convert(to, print(value));
}

ExprPrinter::Code ExprPrinter::printMath(const Expr& expr) {
    const Expr& first = expr->args[0];
    switch (findMathFunction(expr->name)->kind) {
        case MathClass::Float: return printFloatMath(expr);
        case MathClass::FloatTest: return convert(DType::Bool, call(expr->name, {widened(first)}));
        case MathClass::Number:
            if (isFloat(expr->type)) {
                return narrow(expr->type, call(expr->type == DType::Float64 ? "fabs" : "fabsf", {first}));
            }
            return isSigned(expr->type) ? narrow(expr->type, call("abs", {first})) : print(first);
        default: return printBitMath(expr);
    }
}

ExprPrinter::Code ExprPrinter::printFloatMath(const Expr& expr) {
    const DType type = expr->type;
    if (type == DType::Float64) {
        return call(expr->name, expr->args);
    }
    const std::string fast = "fast_" + expr->name;
    return narrow(type, call(m_fastMath && Helpers::isSection(fast) ? fast : expr->name + "f", expr->args));
}

ExprPrinter::Code ExprPrinter::printBitMath(const Expr& expr) {
    const std::string& name = expr->name;
    const Expr& first = expr->args[0];
    const int bytes = bytesOf(first->type);
    const std::string_view wide = bytes == 8 ? "ll" : "";
    const Expr bits = bytes < 4 ? cast(unsignedOfSize(bytes), first) : first;
    Code code;
    if (name == "popcount" || name == "ffs" || name == "brev" || name == "clz") {
        code = call(fmt::format("__{}{}", name == "popcount" ? "popc" : name, wide), {bits});
        if (name == "clz" && bytes < 4) {
            code = {fmt::format("{} - {}", code.text, 32 - 8 * bytes), Precedence::Sum};
        }
    } else if (name == "mulhi") {
        code = call(fmt::format("__{}mul{}hi", isSigned(expr->type) ? "" : "u", bytesOf(expr->type) == 8 ? "64" : ""),
                    expr->args);
    } else if (name == "dp4a") {
        const auto sign = [](const Expr& arg) { return isSigned(arg->type) ? 's' : 'u'; };
        code = call(fmt::format("dp4a_{}32_{}32", sign(first), sign(expr->args[1])), expr->args);
    } else {
        code = call("__byte_perm", expr->args);
    }
    return convert(expr->type, code);
}

ExprPrinter::Code ExprPrinter::printShuffle(const Expr& expr, std::string_view function) {
    Exprs args = expr->args;
    const DType type = expr->type;
    if (isInt(args.back(), warpSize)) {
        args.pop_back();
    }
    if (!isNarrowFloat(type)) {
        return narrow(type, call(function, args));
    }
    const DType bits = unsignedOfSize(bytesOf(type));
    args[1] = reinterpret(bits, args[1]);
    return {fmt::format("bit_cast<{}>({})", typeName(type), convert(bits, call(function, args)).text)};
}

ExprPrinter::Code ExprPrinter::printRole(const Expr& expr) {
    const Expr& thread = m_kernel.threadIndex;
    const std::int64_t begin = expr->args[0]->intValue;
    const std::int64_t end = expr->args[1]->intValue;
    if (end == begin + 1) {
        return print(eq(thread, begin));
    }
    if (begin == 0 || end >= m_kernel.threads) {
        return print(begin == 0 ? lt(thread, end) : ge(thread, begin));
    }
    return print(both(ge(thread, begin), lt(thread, end)));
}

ExprPrinter::Code ExprPrinter::printIntrinsic(const Expr& expr) {
    const Exprs& args = expr->args;
    switch (expr->kind) {
        case ShuffleIndex: return printShuffle(expr, "__shfl_sync");
        case ShuffleUp: return printShuffle(expr, "__shfl_up_sync");
        case ShuffleDown: return printShuffle(expr, "__shfl_down_sync");
        case ShuffleXor: return printShuffle(expr, "__shfl_xor_sync");
        case Ballot: return call("__ballot_sync", args);
        case VoteAny: return convert(DType::Bool, call("__any_sync", args));
        case VoteAll: return convert(DType::Bool, call("__all_sync", args));
        case ActiveMask: return {"__activemask()"};
        case InThreads: return printRole(expr);
        case GridDim: return {fmt::format("int(gridDim.{})", "xyz"[std::clamp<std::int64_t>(args[0]->intValue, 0, 2)])};
        case SmCount: return {"sm_count()"};
        case SmId: return {"sm_id()"};
        case Clock: return {"sm_clock()"};
        case GlobalTimer: return {"global_timer()"};
        case SharedAddress: return {fmt::format("shared_address({})", address(args[0]))};
        default: break;
    }
    const auto [base, step] = splitIndex(args[0]);
    return {fmt::format("matrix_descriptor({}, {}, {}, {}, {})", pointer(args[0]->buffer, base), text(step),
                        text(args[1]), text(args[2]),
                        asInt(args[3]) ? fmt::format("{:#x}", args[3]->intValue) : text(args[3]))};
}

}  // namespace tilescope::cuda
