"""The functions that a script calls: Hidet's primitives, and Python's own where they mean something at run time."""

from __future__ import annotations

import builtins
import contextvars
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from _tilescope import ir
from _tilescope.library import error

from ._layouts import TaskMapping, col_repeat, col_spatial, repeat, spatial
from ._loops import script_range
from ._tensors import Declaration, as_pointer
from ._types import PointerType, TensorType, data_type
from ._values import Known, Pointer, Scalar, apply, unwrap, wrap

# The kernel's dynamic shared memory, if its attributes ask for any.
dynamic_shared: contextvars.ContextVar[ir.Buffer | None] = contextvars.ContextVar("dynamic_shared", default=None)

_ALL_LANES = 0xFFFFFFFF


class Dim3:
    def __init__(self, value: Callable[[ir.Launch, int], Any]) -> None:
        self._value = value

    def __getattr__(self, axis: str) -> Any:
        if axis not in ("x", "y", "z"):
            raise AttributeError(axis)
        launch = ir.current().launch
        if launch is None:
            raise error("unsupported", "thread and block indices exist only inside a kernel")
        return wrap(self._value(launch, "xyz".index(axis)))


threadIdx = Dim3(lambda launch, axis: launch.thread_index(axis))
blockIdx = Dim3(lambda launch, axis: launch.block_index[axis])
blockDim = Dim3(lambda launch, axis: launch.block[axis])
gridDim = Dim3(lambda launch, axis: launch.grid[axis])


def cast(v: Any, dtype: Any) -> Any:
    if isinstance(dtype, TensorType):
        return Declaration(dtype, None, as_pointer(v))
    return as_pointer(v).cast(dtype.base_type) if isinstance(dtype, PointerType) else data_type(dtype)(v)


def address(v: Any) -> Pointer:
    return ~v


def deref(v: Any) -> Scalar:
    return as_pointer(v)[0]


def printf(format_string: str, *values: Any) -> None:
    # Hidet pastes the format into C source, so scripts may spell a newline as C does.
    ir.current().call("print", *map(unwrap, values), format=format_string.replace("\\n", "\n"))


def dynamic_shared_memory(byte_offset: Any, dtype: Any) -> Pointer:
    memory = dynamic_shared.get()
    if memory is None:
        raise error("shape", "this kernel has no dynamic shared memory; set attrs.cuda.dynamic_smem_bytes")
    return Pointer(memory, data_type("uint8"), byte_offset).cast(data_type(dtype))


def syncthreads() -> None:
    ir.current().call("sync_threads")


def syncthreads_count(value: Any) -> Any:
    return wrap(ir.current().count_in_block(unwrap(value)))


def syncthreads_or(cond: Any) -> Any:
    return syncthreads_count(cond) > 0


def syncthreads_and(cond: Any) -> Any:
    return syncthreads_count(apply("not", cond)) == 0


def syncwarp() -> None:
    ir.current().call("sync_warp", ir.cast("uint32", _ALL_LANES))


def shfl_sync(mask: Any, var: Any, src_lane: Any, width: Any = 32) -> Any:
    return apply("shuffle_index", mask, var, src_lane, width)


def shfl_up_sync(mask: Any, var: Any, delta: Any, width: Any = 32) -> Any:
    return apply("shuffle_up", mask, var, delta, width)


def shfl_down_sync(mask: Any, var: Any, delta: Any, width: Any = 32) -> Any:
    return apply("shuffle_down", mask, var, delta, width)


def shfl_xor_sync(mask: Any, var: Any, lane_mask: Any, width: Any = 32) -> Any:
    return apply("shuffle_xor", mask, var, lane_mask, width)


def _atomic(kind: str, addr: Any, value: Any, sem: str | None = None, space: str = "", expected: Any = None) -> Any:
    return wrap(ir.current().atomic(kind, deref(addr).expr, unwrap(value), sem, True, expected))


atomic_add = functools.partial(_atomic, "add")
atomic_min = functools.partial(_atomic, "min")
atomic_max = functools.partial(_atomic, "max")
atomic_exchange = functools.partial(_atomic, "exchange")


def atomic_sub(addr: Any, value: Any) -> Any:
    return _atomic("add", addr, -value)


def atomic_cas(addr: Any, compare: Any, value: Any) -> Any:
    return _atomic("compare_exchange", addr, value, expected=unwrap(compare))


def cp_async(
    dst: Any,
    src: Any,
    cp_size: int,
    src_size: Any = None,
    cache_level: Any = None,
    prefetch_bytes: Any = None,
    evict_policy: Any = None,
) -> None:
    builder, source = ir.current(), as_pointer(src)
    destination = as_pointer(dst).cast(source.dtype)
    count = cp_size // source.dtype.nbytes
    size = cp_size if src_size is None else wrap(builder.let("src_size", unwrap(src_size)))
    with builder.if_(unwrap(size % cp_size == 0)):
        builder.call("cp_async", source.run(count), destination.run(count), unwrap(size != 0))
        builder.else_()
        # The IR's cp_async copies all or nothing. A part of a vector is copied at once, which is also in time.
        with builder.loop(0, count, kind="unrolled") as counter:
            at = wrap(counter)
            destination[at] = apply("select", at * source.dtype.nbytes < size, source[at], False)


def cp_async_commit_group() -> None:
    ir.current().call("cp_async_commit")


def cp_async_wait_group(allow_on_fly_groups: int) -> None:
    ir.current().call("cp_async_wait", unwrap(allow_on_fly_groups))


def cp_async_wait_all() -> None:
    cp_async_commit_group()
    cp_async_wait_group(0)


def ldmatrix(regs: Sequence[Scalar], smem_addr: Any, shared_space_addr: bool = False, trans: bool = False) -> None:
    builder, row = ir.current(), as_pointer(smem_addr)
    loaded = builder.allocate("matrices", "uint32", [len(regs)], "local")
    builder.call("ldmatrix", row.run(16 // row.dtype.nbytes), loaded, transposed=trans)
    for number, register in enumerate(regs):
        register.assign(Scalar(ir.reinterpret(register.expr.dtype, loaded[number])))


@dataclasses.dataclass(frozen=True, eq=False)
class MmaConfig:
    """One shape of mma.sync, with the PTX ISA's fragments as task mappings."""

    m: int
    n: int
    k: int
    input_dtype: str
    output_dtype: str

    @property
    def a_elements(self) -> int:
        return self.m * self.k // 32

    @property
    def b_elements(self) -> int:
        return self.k * self.n // 32

    @property
    def c_elements(self) -> int:
        return self.m * self.n // 32

    @property
    def _packed(self) -> int:
        return 4 // data_type(self.input_dtype).nbytes

    @property
    def a_load_map(self) -> TaskMapping:
        return col_repeat(self.m // 8, self.k // (4 * self._packed)) * spatial(8, 4) * repeat(1, self._packed)

    @property
    def b_load_map(self) -> TaskMapping:
        return repeat(self.k // (4 * self._packed), 1) * col_spatial(4, 8) * repeat(self._packed, 1)

    @property
    def c_store_map(self) -> TaskMapping:
        return repeat(self.m // 8, 1) * spatial(8, 4) * repeat(1, 2)


for _depths, _input, _outputs in [
    ((8, 16), "f16", ("f16", "f32")),
    ((8, 16), "bf16", ("f32",)),
    ((4, 8), "tf32", ("f32",)),
    ((16, 32), "i8", ("i32",)),
    ((32,), "f8e4m3", ("f16", "f32")),
    ((32,), "f8e5m2", ("f16", "f32")),
]:
    for _k in _depths:
        for _output in _outputs:
            _maker = functools.partial(MmaConfig, 16, 8, _k, _input, _output)
            setattr(MmaConfig, f"m16n8k{_k}_{_input}_{_output}", staticmethod(_maker))


def mma_sync(config: MmaConfig, a_addr: Any, b_addr: Any, c_addr: Any) -> None:
    a, b = (as_pointer(operand).cast(data_type(config.input_dtype)) for operand in (a_addr, b_addr))
    c = as_pointer(c_addr).cast(data_type(config.output_dtype))
    operands = a.run(config.a_elements), b.run(config.b_elements), c.run(config.c_elements)
    ir.current().call("mma", *operands, m=config.m, n=config.n, k=config.k)


def _at_run_time(name: str, python: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """The IR's function `name`; on Python's own values, `python` if there is one."""

    def function(*operands: Any) -> Any:
        if python and not any(isinstance(operand, Scalar) for operand in operands):
            result = python(*operands)
            return wrap(result) if any(isinstance(operand, Known) for operand in operands) else result
        return combined(name, *operands) if name in ("min", "max") else apply(name, *operands)

    return function


def _conversion(python: type) -> Callable[[Any], Any]:
    return lambda value: data_type(python)(value) if isinstance(value, Scalar) else python(value)


def combined(name: str, *operands: Any) -> Any:
    return functools.reduce(functools.partial(apply, name), operands)


_MATH_NAMES = (
    "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh "
    "erf floor ceil trunc pow fma isnan isinf isfinite abs min max"
)
MATH = {name: _at_run_time(name, getattr(math, name, getattr(builtins, name, None))) for name in _MATH_NAMES.split()}
MATH["round"] = _at_run_time("round")  # C's takes a tie away from zero, and Python's to even

# What a script sees in place of Python's own names.
BUILTINS = {
    **{name: MATH[name] for name in ("abs", "min", "max", "pow")},
    **{python.__name__: _conversion(python) for python in (int, float, bool)},
    "range": script_range,
}
