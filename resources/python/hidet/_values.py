"""Run-time scalars and pointers, with C's operators."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from _tilescope import ir
from _tilescope.library import error

from ._types import DataType, data_type


def unwrap(value: Any) -> Any:
    """What the builder takes for `value`."""
    return value.expr if isinstance(value, Scalar) else ir.operand(value)


def _exact(method: str) -> Callable[..., Any]:
    def apply(self: int, *others: Any) -> Any:
        result = getattr(int, method)(self, *others)
        return Known(result) if type(result) is int else result

    return apply


def _truncating(name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: int, other: Any) -> Any:
        if not isinstance(other, numbers.Real):
            return NotImplemented
        return apply(name, other, self) if reflected else apply(name, self, other)

    return method


class Known(int):
    """A script's integer whose value is known. It can size a tensor or a mapping, but it divides as in C."""

    __truediv__ = __floordiv__ = _truncating("truncdiv")
    __rtruediv__ = __rfloordiv__ = _truncating("truncdiv", reflected=True)
    __mod__, __rmod__ = _truncating("truncmod"), _truncating("truncmod", reflected=True)


for _name in ("add", "sub", "mul", "and", "or", "xor", "lshift", "rshift"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(Known, _method, _exact(_method))
Known.__neg__ = _exact("__neg__")  # type: ignore[method-assign]


def wrap(value: Any) -> Any:
    """What a script sees of an expression, or of an integer that one of its variables holds."""
    if isinstance(value, ir.Expr):
        return Known(value.value) if value.value is not None and value.dtype == "int32" else Scalar(value)
    return Known(value) if type(value) is int else value


def apply(name: str, *operands: Any) -> Any:
    return wrap(ir.apply(name, *map(unwrap, operands)))


def _operator(name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Scalar, other: Any) -> Any:
        if not isinstance(other, (Scalar, numbers.Real)):
            return NotImplemented
        return apply(name, other, self) if reflected else apply(name, self, other)

    return method


def _both_ways(name: str) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return _operator(name), _operator(name, reflected=True)


class Scalar:
    """A run-time value. `address` makes the pointer to it, if it is in memory."""

    __array_ufunc__ = None  # a NumPy scalar on the left defers to us

    def __init__(self, expr: ir.Expr, address: Callable[[], Pointer] | None = None) -> None:
        self.expr = expr
        self.address = address

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("sub")
    __mul__, __rmul__ = _both_ways("mul")
    __truediv__, __rtruediv__ = __floordiv__, __rfloordiv__ = _both_ways("truncdiv")
    __mod__, __rmod__ = _both_ways("truncmod")
    __pow__, __rpow__ = _both_ways("pow")
    __and__, __rand__ = _both_ways("bitand")
    __or__, __ror__ = _both_ways("bitor")
    __xor__, __rxor__ = _both_ways("bitxor")
    __lshift__, __rlshift__ = _both_ways("shl")
    __rshift__, __rrshift__ = _both_ways("shr")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")

    def __neg__(self) -> Any:
        return apply("neg", self)

    def __pos__(self) -> Scalar:
        return self

    def __abs__(self) -> Any:
        return apply("abs", self)

    def __invert__(self) -> Pointer:
        if self.address is None:
            raise error("type", f"'~' takes an address, and {self} has none; bitwise_not inverts bits")
        return self.address()

    def __bool__(self) -> bool:
        return bool(float(self.expr))

    def __index__(self) -> int:
        return int(self.expr)

    def __repr__(self) -> str:
        return repr(self.expr)

    def assign(self, value: Any) -> None:
        if self.expr.kind != "load":
            raise error("type", f"{self} cannot be assigned to")
        ir.current().store(self.expr, unwrap(value))


def element(buffer: ir.Buffer, indices: Sequence[Any]) -> Scalar:
    return Scalar(buffer[[unwrap(index) for index in indices]], lambda: Pointer.to(buffer, indices))


def variable(name: str, dtype: Any, value: Any = None) -> Scalar:
    made = element(ir.current().allocate(name, str(dtype), (), "local"), ())
    if value is not None:
        made.assign(value)
    return made


def type_of(value: Any) -> DataType:
    if isinstance(value, Scalar):
        return data_type(value.expr.dtype)
    if isinstance(value, (bool, float)):
        return data_type(type(value))
    return data_type("int32" if -(2**31) <= value < 2**31 else "int64")


class Pointer:
    """`offset` elements of `dtype` after the start of `buffer`. `indices` name that element, where that is known."""

    def __init__(self, buffer: ir.Buffer, dtype: DataType, offset: Any = 0, indices: Any = None) -> None:
        self.buffer = buffer
        self.dtype = dtype
        self.offset = offset
        self.indices = indices

    @classmethod
    def to(cls, buffer: ir.Buffer, indices: Sequence[Any]) -> Pointer:
        offset: Any = offset_type(buffer)(0) if buffer.storage == "global" else 0
        for index, extent in zip(indices, buffer.shape, strict=True):
            offset = offset * wrap(extent) + index
        return cls(buffer, data_type(buffer.dtype), offset, list(indices))

    def __add__(self, count: Any) -> Pointer:
        return Pointer(self.buffer, self.dtype, self.offset + count)

    __radd__ = __add__

    def __sub__(self, count: Any) -> Pointer:
        return self + -count

    def __getitem__(self, index: Any) -> Scalar:
        if self.indices is not None and isinstance(index, int) and index == 0:
            return element(self.buffer, self.indices)
        return element(self._flat(), [self.offset + index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self[index].assign(value)

    def __iter__(self) -> Any:
        raise error("type", "a pointer cannot be iterated over")

    def cast(self, dtype: DataType) -> Pointer:
        if dtype == self.dtype:
            return self
        ratio = max(dtype.nbytes, self.dtype.nbytes) // min(dtype.nbytes, self.dtype.nbytes)
        return Pointer(
            self.buffer, dtype, self.offset // ratio if dtype.nbytes > self.dtype.nbytes else self.offset * ratio
        )

    def run(self, count: int) -> ir.Expr:
        """The region of `count` elements from here."""
        last = self.buffer.shape[-1] if self.buffer.shape else None
        if self.indices is not None and isinstance(last, int) and last % count == 0:
            buffer, (*outer, start) = self.buffer, self.indices
        else:
            buffer, outer, start = self._flat(), [], self.offset
        return buffer[[*map(unwrap, outer), slice(unwrap(start), unwrap(start + count))]]

    def view(self, name: str, shape: Sequence[Any]) -> ir.Buffer:
        """A row-major tensor that starts here."""
        extents = [unwrap(extent) for extent in shape]
        return ir.current().view(
            name, self.buffer, self.dtype.name, extents, None, unwrap(self.offset * self.dtype.nbytes)
        )

    def _flat(self) -> ir.Buffer:
        if len(self.buffer.shape) == 1 and self.buffer.dtype == self.dtype.name:
            return self.buffer
        count = math.prod(wrap(extent) for extent in self.buffer.shape)
        whole = Pointer(self.buffer, data_type(self.buffer.dtype), count).cast(self.dtype).offset
        return Pointer(self.buffer, self.dtype).view(f"{self.buffer.name}_{self.dtype}", [whole])


def offset_type(buffer: ir.Buffer) -> DataType:
    """Offsets into a global tensor may pass 2^31 bytes."""
    return data_type("int64" if buffer.storage == "global" else "int32")
