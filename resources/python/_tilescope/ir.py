"""Handles to the IR, and the builder that front ends record a function with.

Everything here forwards to app/capi/build.cpp, which holds the rules. Python numbers are accepted wherever an
expression is, and a Buffer wherever a region is.
"""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import math
import numbers
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from _tilescope.dtype import DType
from _tilescope.library import Span, call, error, lib

_release = lib.tilescope_release
_release.argtypes = [ctypes.c_int64]
_release.restype = None

_PLAIN = {str, bool, type(None), Span}  # JSON takes these as they are
_LARGEST_FLOATS = {
    "float16": 65504.0,
    "bfloat16": 2.0**128 - 2.0**120,
    "float32": 2.0**128 - 2.0**104,
    "float64": sys.float_info.max,
}
_BEYOND_NARROW_FLOATS = 1e9  # converting to one of those saturates


class Handle:
    """Keeps an object of the library alive."""

    def __init__(self, handle: int) -> None:
        self.handle = handle

    def __del__(self, release: Any = _release) -> None:
        if handle := self.__dict__.get("handle"):
            release(handle)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self


def _encode(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Handle):
        return {"handle": value.handle}
    if isinstance(value, (list, tuple)):
        return [_encode(item) for item in value]
    if isinstance(value, dict):
        return {name: _encode(item) for name, item in value.items()}
    if isinstance(value, str):
        return value
    if isinstance(value, (int, numbers.Integral)):
        if not -(2**63) <= int(value) < 2**64:
            raise error("type", f"{value} does not fit in 64 bits")
        return int(value)
    return float(value) if math.isfinite(value) else {"float": str(value)}


def is_number(value: Any) -> bool:
    return isinstance(value, (Expr, int, numbers.Real))  # an abstract class is slow to ask


def is_array_scalar(value: Any) -> bool:
    """NumPy's or torch's."""
    return getattr(value, "shape", None) == () and hasattr(value, "item")


def _is_operand(value: Any) -> bool:
    return isinstance(value, Buffer) or is_number(value)


def as_list(value: Any) -> list[Any]:
    """For an argument that may be one number or several."""
    return [value] if is_number(value) else list(value)


def operand(value: Any) -> Any:
    """`value`, checked to be a number, an expression or a buffer."""
    if _is_operand(value):
        return value
    if is_array_scalar(value):
        return value.item()
    raise error("type", f"expected a number or a buffer, not {value!r}")


def _operands(values: Sequence[Any]) -> list[Any]:
    return [operand(value) for value in values]


def _decode(value: Any, varies: bool = False) -> Any:
    if isinstance(value, list):
        return [_decode(item, varies) for item in value]
    return Expr(value, varies) if isinstance(value, dict) and "kind" in value else value


def _varies(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_varies, value))
    return isinstance(value, Builder) or (isinstance(value, Expr) and value.varies)


def request(command: str, *arguments: Any) -> Any:
    """Sends a command to the library. Those that need a builder go through `Builder.send`."""
    return _decode(call("build", _encode([command, *arguments])), any(map(_varies, arguments)))


def apply(name: str, *operands: Any) -> Expr:
    """An operator ("add", "truncdiv", "lt", "and", "select"), a math function or a warp function ("shuffle_xor")."""
    return request("apply", name, _operands(operands))


def typed(value: Any) -> Expr:
    """A Python number as the constant that it stands for."""
    return value if isinstance(value, Expr) else apply("select", True, value, value)


def _convert(what: str, dtype: DType, value: Any) -> Expr:
    converted = current().send("convert", what, dtype.stored, operand(value))
    converted.dtype = converted.dtype if what == "encode" else dtype
    return converted


def cast(dtype: Any, value: Any) -> Expr:
    scalar = DType(dtype).with_lanes(1)
    return _convert("round", scalar, value) if scalar.is_encoded else request("cast", scalar.stored, operand(value))


def reinterpret(dtype: Any, value: Any) -> Expr:
    scalar = DType(dtype).with_lanes(1)
    if isinstance(value, Expr) and value.dtype.is_encoded:
        value = _convert("encode", value.dtype, value)
    if scalar.is_encoded:
        return _convert("decode", scalar, reinterpret("uint8", value))
    return request("reinterpret", scalar.stored, DType(dtype).lanes, operand(value))


def finite_limit(dtype: Any, *, highest: bool) -> Expr:
    kind = DType(dtype)
    if not kind.is_float:
        return request("limit", kind.stored, highest)
    largest = _LARGEST_FLOATS.get(kind.stored, _BEYOND_NARROW_FLOATS)
    return cast(kind, largest if highest else -largest)


def vector(dtype: Any, values: Sequence[Any]) -> Expr:
    lane, chosen = request("lane", len(values)), cast(dtype, values[-1])
    for position in reversed(range(len(values) - 1)):
        chosen = apply("select", lane == position, cast(dtype, values[position]), chosen)
    return chosen


def variable(name: str, dtype: Any = "int32") -> Expr:
    """A scalar parameter, or a size that calls read from their tensors."""
    made = request("variable", name, DType(dtype).stored)
    made.name = name
    return made


def _buffer_fields(name: str, dtype: Any, shape: Sequence[Any], strides: Sequence[Any] | None) -> list[Any]:
    """The lanes of a vector type are one more dimension."""
    kind = DType(dtype)
    lanes = [kind.lanes] if kind.lanes > 1 else []
    return [name, kind.with_lanes(1).stored, _operands([*shape, *lanes]), _operands(strides or ())]


def tensor(
    name: str, dtype: Any, shape: Sequence[Any], strides: Sequence[Any] | None = None, span: Span | None = None
) -> Buffer:
    """A tensor parameter."""
    if DType(dtype).lanes > 1:
        raise error("unsupported", f"a tensor cannot have the vector type {dtype}")
    fields = request("tensor", _buffer_fields(name, dtype, shape, strides), span or Span())
    return Buffer(fields, name, dtype, "global")


def _forward(name: str) -> Callable[[Expr, Any], Any]:
    return lambda self, other: apply(name, self, other) if _is_operand(other) else NotImplemented


def _reflected(name: str) -> Callable[[Expr, Any], Any]:
    return lambda self, other: apply(name, other, self) if _is_operand(other) else NotImplemented


class Expr(Handle):
    """A value, an element of a buffer or a box of one. Operators mean what they do in Python."""

    __array_ufunc__ = None  # a NumPy scalar on the left defers to us

    def __init__(self, fields: dict[str, Any], varies: bool) -> None:
        super().__init__(fields["handle"])
        self.varies = varies  # depends on more than constants and parameters
        self.dtype = DType(fields["type"])
        self.kind: str = fields["kind"]  # "value", "variable", "load" or "region"
        self.value: int | float | None = float(fields["float"]) if "float" in fields else fields.get("integer")
        self.name = ""
        self.buffer: Buffer | None = None  # of a load or a region
        self.source: Expr | None = None  # what a variable was bound to
        self.identical: bool | None = None  # what Python's own `if` makes of `==` and `!=`

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("sub"), _reflected("sub")
    __mul__, __rmul__ = _forward("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _forward("div"), _reflected("div")
    __floordiv__, __rfloordiv__ = _forward("floordiv"), _reflected("floordiv")
    __mod__, __rmod__ = _forward("floormod"), _reflected("floormod")
    __pow__, __rpow__ = _forward("pow"), _reflected("pow")
    __and__, __rand__ = _forward("bitand"), _reflected("bitand")
    __or__, __ror__ = _forward("bitor"), _reflected("bitor")
    __xor__, __rxor__ = _forward("bitxor"), _reflected("bitxor")
    __lshift__, __rlshift__ = _forward("shl"), _reflected("shl")
    __rshift__, __rrshift__ = _forward("shr"), _reflected("shr")
    __lt__, __le__, __gt__, __ge__ = _forward("lt"), _forward("le"), _forward("gt"), _forward("ge")

    def _compare(self, name: str, other: Any) -> Any:
        if not _is_operand(other):
            return NotImplemented
        result = apply(name, self, other)
        result.identical = None if result.varies else name == "ne"
        return result

    def __eq__(self, other: object) -> Any:
        return self._compare("eq", other)

    def __ne__(self, other: object) -> Any:
        return self._compare("ne", other)

    def __hash__(self) -> int:
        return self.handle

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __pos__(self) -> Expr:
        return self

    def __invert__(self) -> Expr:
        return apply("bitnot", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def _constant(self) -> int | float:
        if self.value is None:
            raise error("type", f"{self} is only known at run time, but Python needs its value here")
        return self.value

    def __bool__(self) -> bool:
        # Host code compares shapes that hold dynamic sizes, and as in TVM only the same size counts as equal.
        return self.identical if self.value is None and self.identical is not None else bool(self._constant())

    def __int__(self) -> int:
        return int(self._constant())

    __index__ = __int__

    def __float__(self) -> float:
        return float(self._constant())

    def __repr__(self) -> str:
        return request("text", self)

    def astype(self, dtype: Any) -> Expr:
        return cast(dtype, self)

    @property
    def indices(self) -> list[Any]:
        """Of a load, or of the corner of a region."""
        return request("corner", self)

    @property
    def shape(self) -> list[Any]:
        return request("extents", self) if self.buffer else []


class Buffer(Handle):
    """Indexing gives an element, or with slices a region; assigning to one stores."""

    def __init__(self, fields: dict[str, Any], name: str, dtype: Any, scope: str) -> None:
        super().__init__(fields["handle"])
        self.name = name
        self.dtype = DType(dtype)
        self.shape: list[Any] = _decode(fields["shape"])[: -1 if self.dtype.lanes > 1 else None]
        self.storage = scope  # "global", "shared", "fragment", "local" or "tmem"

    @property
    def strides(self) -> list[Any]:
        return request("strides", self)

    @property
    def data(self) -> Buffer:
        return self

    def scope(self) -> str:
        return {"fragment": "local.fragment", "shared": "shared.dyn", "tmem": "shared.tmem"}.get(
            self.storage, self.storage
        )

    def access_ptr(self, access_mask: Any = None, ptr_type: Any = None, *, offset: Any = 0, extent: Any = None) -> Expr:
        """The element that is `offset` from the first, in row-major order."""
        inner = []
        for size in self.shape[:0:-1]:
            inner.append(offset % size)
            offset //= size
        return self[[offset, *reversed(inner)]]

    def __getitem__(self, key: Any) -> Expr:
        return current().access(self, key if isinstance(key, (tuple, list)) else (key,))

    def __setitem__(self, key: Any, value: Any) -> None:
        current().store(self[key], value)

    def __iter__(self) -> Any:
        raise error("type", f"the buffer '{self.name}' cannot be iterated over; index it in a loop")

    def __repr__(self) -> str:
        return self.name


class Launch:
    """The indices and extents of the open kernel, each as x, y and z."""

    def __init__(self, indices: list[Expr], grid: Sequence[Any], block: Sequence[Any]) -> None:
        *self.block_index, self.linear_thread = indices
        self.rank = len(grid)
        self.grid = [*grid, 1, 1, 1][:3]
        self.block = [int(extent) for extent in [*block, 1, 1, 1][:3]]
        self.threads = math.prod(self.block)
        self._thread_indices: dict[int, Expr] = {}

    def thread_index(self, axis: int = 0) -> Expr:
        if axis not in self._thread_indices:
            self._thread_indices[axis] = self._derive_thread_index(axis)
        return self._thread_indices[axis]

    def _derive_thread_index(self, axis: int) -> Expr:
        below = math.prod(self.block[:axis])
        index = self.linear_thread // below
        return index if below * self.block[axis] == self.threads and self.block[axis] > 1 else index % self.block[axis]


_current: contextvars.ContextVar[Builder | None] = contextvars.ContextVar("builder", default=None)


def active() -> Builder | None:
    return _current.get()


def current() -> Builder:
    builder = _current.get()
    if builder is None:
        raise error("unsupported", "this can only be used inside a kernel function")
    return builder


class Builder(Handle):
    """Records one function. Statements get the place in `span`, and go to the innermost open block.

    `tile_rules` chooses TileLang's semantics (implicit barriers and guards, roles). Without it the function
    describes one thread and nothing is added.
    """

    def __init__(self, name: str, span: Span, tile_rules: bool) -> None:
        super().__init__(request("builder", name, tile_rules)["handle"])
        self.span = span
        self.launch: Launch | None = None
        self.scopes: list[object] = [self]  # a token for each open loop, branch and kernel

    @contextlib.contextmanager
    def activated(self) -> Iterator[None]:
        """Makes this the builder that indexing a Buffer uses."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def send(self, command: str, *arguments: Any) -> Any:
        return request(command, self, self.span, arguments)

    def finish(self, parameters: Sequence[Buffer | Expr], **options: Any) -> str:
        """The module's text. `options` are those of core/ir/module.h, `disable_guards` and `disable_ordering`."""
        return self.send("finish", parameters, options)

    # Buffers and values.

    def allocate(self, name: str, dtype: Any, shape: Sequence[Any], scope: str, **attributes: Any) -> Buffer:
        """A local buffer of shape () is a mutable variable, and a global one lives for one call."""
        fields = self.send("allocate", _buffer_fields(name, dtype, shape, None), scope, attributes)
        return self.declared(Buffer(fields, name, dtype, scope))

    def declared(self, buffer: Buffer) -> Buffer:
        """Notes a new buffer's type if it is one that the IR lacks."""
        if buffer.dtype.lanes > 1 and buffer.dtype.with_lanes(1).is_encoded:
            raise error("unsupported", f"a buffer cannot have the type {buffer.dtype}")
        if buffer.dtype.is_encoded:
            self.send("encode", buffer, buffer.dtype.stored)
        return buffer

    def view(
        self,
        name: str,
        base: Buffer,
        dtype: Any,
        shape: Sequence[Any],
        strides: Sequence[Any] | None = None,
        byte_offset: Any = 0,
    ) -> Buffer:
        fields = self.send("view", _buffer_fields(name, dtype, shape, strides), base, operand(byte_offset))
        return Buffer(fields, name, dtype, base.storage)

    def reshape(self, base: Buffer, dtype: Any, shape: Sequence[Any]) -> Buffer:
        """A view of all of `base`."""
        fields = self.send("reshape", base, *_buffer_fields("", dtype, shape, None)[1:3])
        return self.declared(Buffer(fields, base.name, dtype, base.storage))

    def name(self, buffer: Buffer, name: str) -> None:
        """Renames a buffer that this builder made, the first time only."""
        self.send("name", buffer, name)

    def access(self, buffer: Buffer, key: Sequence[Any]) -> Expr:
        if buffer.dtype.lanes > 1:
            sliced = any(isinstance(item, slice) for item in key)
            key = [*key, slice(None) if sliced else request("lane", buffer.dtype.lanes)]
        place = self.send("access", buffer, [_subscript(item) for item in key])
        place.buffer, place.dtype = buffer, buffer.dtype.with_lanes(1)
        return place

    def let(self, name: str, value: Any) -> Expr:
        """Evaluates `value` here. A loop's, block's or thread's index takes the name instead, the first time."""
        bound = self.send("bind", name, operand(value))
        if isinstance(value, Expr):
            bound.dtype, bound.varies = value.dtype, value.varies
            if bound.kind == "variable":
                bound.source = value if value.source is None else value.source
            else:
                bound.buffer = value.buffer
        return bound

    # Statements.

    def store(self, target: Expr, value: Any) -> None:
        self.send("store", target, operand(value))

    def call(self, operation: str, *operands: Any, **attributes: Any) -> None:
        """An operation of core/ir/op.h, under its name in the text form."""
        self.send("call", operation, _operands(operands), attributes)

    def atomic(
        self, kind: str, target: Any, value: Any, order: str | None = None, previous: bool = False, expected: Any = None
    ) -> Any:
        """With `previous` or `expected`, gives what the element held."""
        attributes = {"kind": kind, "order": order, "previous": previous}
        return self.send("atomic", operand(target), operand(value), expected, attributes)

    def count_in_block(self, predicate: Any) -> Expr:
        """A barrier, which gives the number of threads whose predicate holds."""
        if self.launch is None:
            raise error("unsupported", "a barrier must be inside a kernel launch")
        counts = self.let("counts", cast("bool", predicate))
        total = self.allocate("block_count", "int32", (1,), "shared")
        self.call("sync_threads")  # an earlier count may still be being read
        with self.if_(self.launch.linear_thread == 0):
            total[0] = 0
        self.call("sync_threads")
        with self.if_(counts):
            self.atomic("add", total[0], 1)
        self.call("sync_threads")
        return self.let("_", total[0] + 0)

    def jump(self, kind: str) -> None:
        """One of "break", "continue" and "return"."""
        self.send("jump", kind)

    def annotate_kernel(self, **attributes: Any) -> None:
        self.send("annotate_kernel", attributes)

    # Blocks.

    @contextlib.contextmanager
    def _block(self, command: str, *arguments: Any) -> Iterator[Any]:
        opened = self.send(command, *arguments)
        self.scopes.append(self.scopes[-1] if command == "open_role" else object())
        yield opened
        self.scopes.pop()
        self.send("close")

    @contextlib.contextmanager
    def kernel(self, grid: Sequence[Any], block: Sequence[Any]) -> Iterator[Launch]:
        with self._block("open_kernel", _operands(grid), _operands(block)) as indices:
            self.launch = Launch(indices, grid, block)
            yield self.launch
        self.launch = None

    def loop(
        self, start: Any, stop: Any, step: Any = 1, kind: str = "serial", **attributes: Any
    ) -> contextlib.AbstractContextManager[Expr]:
        """`kind` is "serial", "unrolled", "vectorized" or "pipelined"."""
        return self._block("open_loop", kind, *_operands((start, stop, step)), attributes)

    def parallel(self, extents: Sequence[Any], layout: Handle | None = None) -> contextlib.AbstractContextManager[Any]:
        return self._block("open_parallel", _operands(extents), layout)

    @contextlib.contextmanager
    def while_(self, condition: Callable[[], Any]) -> Iterator[None]:
        """`condition` may emit statements, which then run before each test."""
        with self._block("open_while"):
            self.send("loop_condition", operand(condition()))
            yield

    def if_(self, condition: Any) -> contextlib.AbstractContextManager[None]:
        return self._block("open_if", operand(condition))

    def else_(self) -> None:
        """Inside `if_`, starts the other branch."""
        self.send("open_else")
        self.scopes[-1] = object()

    def role(self, begin: int, end: int) -> contextlib.AbstractContextManager[None]:
        return self._block("open_role", begin, end)

    def choose(self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """A conditional value. Statements that a side emits run only when it is chosen."""
        self.send("open_if", operand(condition))
        first = then()
        self.send("open_else")
        second = otherwise()
        if first is None and second is None:
            return self.send("close")
        return self.send("close_choice", operand(first), operand(second))


def _subscript(item: Any) -> Any:
    if not isinstance(item, slice):
        return operand(item)
    if item.step is None or (isinstance(item.step, int) and item.step == 1):
        return [None if end is None else operand(end) for end in (item.start, item.stop)]
    if item.stop is None or (item.start is None and item.step < 0):
        raise error("unsupported", "a slice with a step must state where it starts and ends")
    start = 0 if item.start is None else item.start
    return start + request("lane", int(-((start - item.stop) // item.step))) * item.step
