"""Arithmetic, logic, math functions and conversions."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

from _tilescope import ir
from _tilescope.dtype import DType
from _tilescope.library import error

from .._tracer.trace import corner_of, folded, place_of, unsupported

MATH_FUNCTIONS = [
    "exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "cbrt", "sin", "cos", "tan",
    "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "floor", "ceil", "trunc",
    "nearbyint", "pow", "atan2", "fmod", "hypot", "copysign", "nextafter", "fma", "isnan", "isinf", "isfinite", "abs",
    "popcount", "clz",
]  # fmt: skip

# The language's names for operators and functions of the IR.
_SPELLINGS = {
    **{name: name for name in (*MATH_FUNCTIONS, "floordiv", "floormod", "truncdiv", "truncmod")},
    **{f"__{name}": name for name in ("exp", "exp10", "log", "log2", "log10", "sin", "cos", "tan", "ffs")},
    **{name.upper(): name for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "Add": "add", "Sub": "sub", "Mul": "mul", "Div": "truncdiv", "Mod": "truncmod", "div": "truncdiv",
    "FloorDiv": "floordiv", "FloorMod": "floormod", "indexdiv": "floordiv", "indexmod": "floormod",
    "Min": "min", "Max": "max", "And": "and", "Or": "or", "Not": "not", "Select": "select", "if_then_else": "select",
    "bitwise_and": "bitand", "bitwise_or": "bitor", "bitwise_xor": "bitxor", "bitwise_not": "bitnot",
    "shift_left": "shl", "shift_right": "shr", "power": "pow", "pow_of_int": "pow", "fabs": "abs", "fmul": "mul",
}  # fmt: skip

# What the operands are called, by any of the functions, in their order.
_OPERAND_NAMES = (
    "cond", "condition", "t", "true_value", "f", "false_value", "a", "b", "x", "y", "z", "x1", "x2", "lhs", "rhs",
    "value",
)  # fmt: skip


def _function(name: str) -> Callable[..., Any]:
    def apply(*operands: Any, span: Any = None, dtype: Any = None, **named: Any) -> Any:
        if unknown := named.keys() - _OPERAND_NAMES:
            raise error("type", f"'{name}' takes no argument '{sorted(unknown)[0]}'")
        return folded(ir.apply(name, *operands, *(named[key] for key in _OPERAND_NAMES if key in named)))

    return apply


def _rounded_to_nearest(name: str, arity: int, compute: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*operands: Any, rounding_mode: str = "rn") -> Any:
        if (mode := (*operands[arity:], rounding_mode)[0]) != "rn":
            raise unsupported(f"T.{name} rounds to nearest only, not '{mode}'")
        return compute(*operands[:arity])

    return apply


def _reduction(name: str) -> Callable[..., Any]:
    return lambda *operands, span=None: functools.reduce(_function(name), operands)


min, max, all, any = _reduction("min"), _reduction("max"), _reduction("and"), _reduction("or")


def ceildiv(lhs: Any, rhs: Any, span: Any = None) -> Any:
    quotient = (lhs + (rhs - 1)) // rhs
    return folded(quotient) if isinstance(quotient, ir.Expr) else quotient


def align_up(x: Any, y: Any) -> Any:
    return ceildiv(x, y) * y


def clamp(dst: Any, min_val: Any, max_val: Any) -> Any:
    return min(max(dst, min_val), max_val)


def sigmoid(x: Any) -> Any:
    power = ir.apply("exp", -x)
    return power.dtype(1) / (power.dtype(1) + power)


def round(x: Any, rounding_mode: str | None = None, span: Any = None) -> Any:
    functions = {None: "nearbyint", "ties-to-even": "nearbyint", "ties-away-from-zero": "round"}
    if rounding_mode not in functions:
        raise error("type", f"T.round takes 'ties-to-even' or 'ties-away-from-zero', not {rounding_mode!r}")
    return folded(ir.apply(functions[rounding_mode], x))


def ldexp(x1: Any, x2: Any) -> Any:
    return (x1 * ir.apply("exp2", x2)).astype(ir.typed(x1).dtype)


def fast_rcp(x: Any) -> Any:
    return ir.typed(x).dtype(1) / x


def likely(cond: Any, span: Any = None) -> Any:
    return cond


def cast(value: Any, dtype: Any, round: str = "", sat: bool = True, rbits: Any = None, span: Any = None) -> Any:
    rounds_as_usual = not round or (round == "rn" and DType(dtype).is_float)
    if not rounds_as_usual or not sat or rbits is not None:
        raise unsupported("T.cast rounds floats to nearest and saturates FP8; it takes no other mode")
    return ir.cast(dtype, value)


def Cast(dtype: Any, value: Any, span: Any = None) -> Any:
    return ir.cast(dtype, value)


IntImm = FloatImm = Cast


def reinterpret(value: Any, dtype: Any, span: Any = None) -> Any:
    """Takes the value and the type in either order."""
    value, dtype = (value, dtype) if ir.is_number(value) else (dtype, value)
    return ir.cast("uint64", value) if dtype == "handle" else ir.reinterpret(dtype, value)


def infinity(dtype: Any, span: Any = None) -> Any:
    if not DType(dtype).is_float:
        raise error("type", f"{dtype} has no infinity; T.max_value gives its largest value")
    if dtype == "float8_e5m2":  # which has one, though no conversion gives it
        return ir.reinterpret(dtype, ir.cast("uint8", 0x7C))
    return ir.request("limit", DType(dtype).stored, True)


def max_value(dtype: Any, span: Any = None) -> Any:
    return ir.finite_limit(dtype, highest=True)


def min_value(dtype: Any, span: Any = None) -> Any:
    return ir.finite_limit(dtype, highest=False)


def Ramp(base: Any, stride: Any, lanes: int) -> Any:
    return base + ir.request("lane", int(lanes)) * stride


def Broadcast(value: Any, lanes: int) -> Any:
    return value


def extract_lane(vector: Any, lane: Any, span: Any = None) -> Any:
    return ir.request("extract_lane", ir.operand(vector), ir.operand(lane))


def elements_of(tile: Any) -> list[ir.Expr]:
    """The elements of a small buffer or slice, in row-major order."""
    tile = place_of(tile)
    buffer, corner = corner_of(tile)
    offsets = itertools.product(*(range(extent) for extent in tile.shape))
    return [buffer[[start + step for start, step in zip(corner, offset, strict=True)]] for offset in offsets]


def any_of(buffer: Any) -> Any:
    return any(False, *elements_of(buffer))


def all_of(buffer: Any) -> Any:
    return all(True, *elements_of(buffer))


BY_NAME: dict[str, Any] = {
    **{spelling: _function(name) for spelling, name in _SPELLINGS.items()},
    **{
        name: _rounded_to_nearest(name, arity, compute)
        for name, arity, compute in [
            ("ieee_add", 2, _function("add")),
            ("ieee_sub", 2, _function("sub")),
            ("ieee_mul", 2, _function("mul")),
            ("ieee_fdiv", 2, _function("div")),
            ("ieee_fmaf", 3, _function("fma")),
            ("ieee_frcp", 1, fast_rcp),
            ("ieee_fsqrt", 1, _function("sqrt")),
            ("ieee_frsqrt", 1, _function("rsqrt")),
        ]
    },
    **{f"{name}2": _function(name) for name in ("add", "sub", "mul", "fma", "max", "min", "abs")},
    "cdiv": ceildiv,
    "meta_var": likely,
}

__all__ = [
    "Broadcast", "Cast", "FloatImm", "IntImm", "Ramp", "align_up", "all", "all_of", "any", "any_of", "cast", "ceildiv",
    "clamp", "extract_lane", "fast_rcp", "infinity", "ldexp", "likely", "max", "max_value", "min", "min_value",
    "reinterpret", "round", "sigmoid",
]  # fmt: skip
