#include "core/ir/fold.h"

namespace tilescope {
namespace {

std::optional<std::uint64_t> divide(ExprKind kind, DType type, std::int64_t a, std::int64_t b) {
    const bool remainder = kind == ExprKind::FloorMod || kind == ExprKind::TruncMod;
    const auto ua = static_cast<std::uint64_t>(a);
    const auto ub = static_cast<std::uint64_t>(b);
    if (b == 0) {
        return std::nullopt;
    }
    if (!isSigned(type)) {
        return remainder ? ua % ub : ua / ub;
    }
    if (b == -1) {  // the lowest value divided by -1 would trap
        return remainder ? 0 : -ua;
    }
    if (kind == ExprKind::FloorDiv || kind == ExprKind::FloorMod) {
        return remainder ? floorMod(a, b) : floorDiv(a, b);
    }
    return remainder ? a % b : a / b;
}

}  // namespace

std::optional<std::int64_t> foldBinary(ExprKind kind, DType type, std::int64_t a, std::int64_t b) {
    using enum ExprKind;
    const auto ua = static_cast<std::uint64_t>(a);
    const auto ub = static_cast<std::uint64_t>(b);
    const bool less = isSigned(type) ? a < b : ua < ub;
    const auto wrapped = [type](std::uint64_t bits) { return wrapTo(type, static_cast<std::int64_t>(bits)); };
    switch (kind) {
        case Add: return wrapped(ua + ub);
        case Sub: return wrapped(ua - ub);
        case Mul: return wrapped(ua * ub);
        case FloorDiv:
        case FloorMod:
        case TruncDiv:
        case TruncMod: {
            const auto result = divide(kind, type, a, b);
            return result ? std::optional(wrapped(*result)) : std::nullopt;
        }
        case Min: return less ? a : b;
        case Max: return less ? b : a;
        case And:
        case BitAnd: return a & b;
        case Or:
        case BitOr: return a | b;
        case BitXor: return a ^ b;
        case Shl:
        case Shr:
            if (b < 0 || b >= bitsOf(type)) {
                return std::nullopt;
            }
            return kind == Shl ? wrapped(ua << b) : isSigned(type) ? a >> b : wrapped(ua >> b);
        case Eq: return a == b;
        case Ne: return a != b;
        case Lt: return less;
        case Le: return less || a == b;
        case Gt: return !less && a != b;
        case Ge: return !less;
        default: return std::nullopt;
    }
}

std::int64_t foldUnary(ExprKind kind, DType type, std::int64_t a) {
    switch (kind) {
        case ExprKind::Neg: return wrapTo(type, static_cast<std::int64_t>(-static_cast<std::uint64_t>(a)));
        case ExprKind::Not: return a == 0 ? 1 : 0;
        case ExprKind::BitNot: return wrapTo(type, ~a);
        default: return wrapTo(type, a);  // a cast or a reinterpretation to `type`
    }
}

}  // namespace tilescope
