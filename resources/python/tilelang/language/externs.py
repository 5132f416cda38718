"""External calls. Those of CUDA's built-ins that the IR can express are translated; other C code is refused."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from _tilescope import ir
from _tilescope.dtype import DType

from .._tracer.trace import current, unsupported
from . import sync, warps
from .scalars import MATH_FUNCTIONS

__all__ = ["call_extern", "call_intrin", "call_pure_extern"]

_ROUNDINGS = {"rn": "nearbyint", "rz": "trunc", "rd": "floor", "ru": "ceil"}
_SUFFIXES = {"f": "float32", "ll": "int64"}  # C converts the operands of `expf` and of `popcll`


def _applied(name: str) -> Callable[..., Any]:
    return functools.partial(ir.apply, name)


def _fence(scope: str) -> Callable[[], None]:
    return lambda: current().call("thread_fence", scope=scope)


def _mask_first(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda mask, *operands: function(*operands, mask=mask)


def _bits_as(given: str, wanted: str) -> Callable[[Any], ir.Expr]:
    return lambda value: ir.reinterpret(wanted, ir.cast(given, value))


def _toward_zero(dtype: str, value: Any) -> ir.Expr:
    """One step back from the nearest value, if that lies beyond."""
    exact = current().let("exact", ir.cast("float32", value))
    nearest = current().let("nearest", exact.astype(dtype))
    beyond = (abs(nearest.astype("float32")) > abs(exact)).astype("uint16")
    return ir.reinterpret(dtype, ir.reinterpret("uint16", nearest) - beyond)


# By their names without leading underscores. The result is converted to the type that the call states.
_BUILT_INS: dict[str, Callable[..., Any]] = {
    **{name: _applied(name) for name in (*MATH_FUNCTIONS, "ffs", "brev", "mulhi", "byte_perm", "min", "max", "round")},
    **{f"float2{kind}_{mode}": _applied(name) for kind in ("int", "uint", "ll") for mode, name in _ROUNDINGS.items()},
    **dict.fromkeys(("float2half", "float2half_rn"), DType("float16")),
    **dict.fromkeys(("float2bfloat16", "float2bfloat16_rn"), DType("bfloat16")),
    **dict.fromkeys(("half2float", "bfloat162float", "int2float_rn", "uint2float_rn"), DType("float32")),
    "ldg": ir.typed,
    **dict.fromkeys(("float_as_int", "float_as_uint"), _bits_as("float32", "uint32")),
    **dict.fromkeys(("int_as_float", "uint_as_float"), _bits_as("uint32", "float32")),
    "float2half_rz": functools.partial(_toward_zero, "float16"),
    "float2bfloat16_rz": functools.partial(_toward_zero, "bfloat16"),
    "fabs": _applied("abs"),
    "fmin": _applied("min"),
    "fmax": _applied("max"),
    "rint": _applied("nearbyint"),
    "popc": _applied("popcount"),
    "fdivide": _applied("div"),
    "fmaf_rn": _applied("fma"),
    "frsqrt_rn": _applied("rsqrt"),
    "clock64": _applied("clock"),
    "umulhi": lambda a, b: ir.apply("mulhi", ir.cast("uint32", a), ir.cast("uint32", b)),
    "shfl_sync": _mask_first(warps.shfl_sync),
    "shfl_xor_sync": _mask_first(warps.shfl_xor),
    "shfl_up_sync": _mask_first(warps.shfl_up),
    "shfl_down_sync": _mask_first(warps.shfl_down),
    "ballot_sync": _mask_first(warps.ballot_sync),
    "any_sync": _mask_first(warps.any_sync),
    "all_sync": _mask_first(warps.all_sync),
    "match_any_sync": _mask_first(warps.match_any_sync),
    "activemask": warps.activemask,
    "syncthreads": sync.sync_threads,
    "syncwarp": sync.sync_warp,
    "threadfence": _fence("gpu"),
    "threadfence_block": _fence("block"),
    "threadfence_system": _fence("system"),
    "nanosleep": lambda nanoseconds: None,  # which may sleep for no time at all
}


def call_extern(*args: Any, dtype: Any = None, span: Any = None) -> Any:
    """Takes the result's type, the function's name and its arguments."""
    dtype, name, *operands = args if dtype is None else (dtype, *args)
    bare = name.removeprefix("__nv_").lstrip("_")
    function = _BUILT_INS.get(bare)
    for suffix, operand_type in _SUFFIXES.items():
        if function is None and (function := _BUILT_INS.get(bare.removesuffix(suffix))):
            operands = [ir.cast(operand_type, operand) for operand in operands]
    if function is None:
        raise unsupported(f"the external function '{name}' is C code, which cannot be simulated or lowered")
    result = function(*operands)
    return None if result is None else ir.cast(dtype, result)


call_pure_extern = call_extern


def call_intrin(dtype: Any, func_name: Any, *args: Any, annotations: Any = None, span: Any = None) -> Any:
    return call_extern(dtype, str(func_name).rpartition(".")[2], *args)
