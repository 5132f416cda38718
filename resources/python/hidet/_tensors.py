"""Tensors inside a script, and their declarations."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from _tilescope import ir
from _tilescope.library import error

from ._layouts import DataLayout, row_major
from ._types import TensorType, tensor_type
from ._values import Pointer, Scalar, apply, element, unwrap, wrap


def layout_of(declared: TensorType) -> DataLayout:
    return declared.layout or row_major(declared.shape)


@dataclasses.dataclass(eq=False)
class Tensor:
    """A row-major tensor is a buffer of its shape. Any other is addressed through its layout from a pointer.

    A slice is the same tensor with a `corner`, of which only the dimensions `free` are still indexed.
    """

    storage: ir.Buffer | Pointer
    layout: DataLayout
    corner: list[Any]
    free: list[int]
    shape: list[Any]

    @classmethod
    def over(cls, storage: ir.Buffer | Pointer, layout: DataLayout) -> Tensor:
        rank = len(layout.shape)
        return cls(storage, layout, [0] * rank, list(range(rank)), layout.shape)

    @classmethod
    def at(cls, name: str, pointer: Pointer, declared: TensorType) -> Tensor:
        layout = layout_of(declared)
        pointer = pointer.cast(declared.dtype)
        return cls.over(pointer.view(name, layout.shape) if layout.is_row_major else pointer, layout)

    def __getitem__(self, key: Any) -> Any:
        items = list(key) if isinstance(key, (tuple, list)) else [key]
        if len(items) > len(self.free):
            raise error("shape", f"a tensor of shape {tuple(self.shape)} cannot take {len(items)} indices")
        items += [slice(None)] * (len(self.free) - len(items))
        corner, free, shape = list(self.corner), [], []
        for dim, extent, item in zip(self.free, self.shape, items, strict=True):
            if isinstance(item, slice):
                if item.step is not None:
                    raise error("unsupported", "a slice of a tensor cannot have a step")
                start = 0 if item.start is None else item.start
                free.append(dim)
                shape.append((extent if item.stop is None else item.stop) - start)
                item = start
            corner[dim] = corner[dim] + item
        return Tensor(self.storage, self.layout, corner, free, shape) if free else self._element(corner)

    def __setitem__(self, key: Any, value: Any) -> None:
        target = self[key]
        if not isinstance(target, Scalar):
            raise error("unsupported", "only single elements of a tensor can be assigned to")
        target.assign(value)

    def __iter__(self) -> Any:
        raise error("type", "a tensor cannot be iterated over; index it in a loop")

    def __invert__(self) -> Pointer:
        return ~self._element(self.corner)

    def _element(self, indices: Sequence[Any]) -> Scalar:
        if isinstance(self.storage, Pointer):
            return self.storage[self.layout(*indices)]
        return element(self.storage, indices)

    def _contains(self, indices: Sequence[Any]) -> Any:
        inside: Any = True
        for dim, index in zip(self.free, indices, strict=True):
            position = self.corner[dim] + index
            inside = apply("and", inside, apply("and", position >= 0, position < self.layout.shape[dim]))
        return unwrap(inside)

    def read(self, indices: Sequence[Any], protected: bool = True) -> Any:
        value = self[indices]
        return wrap(ir.apply("select", self._contains(indices), value.expr, False)) if protected else value

    def write(self, indices: Sequence[Any], value: Any, protected: bool = True) -> None:
        with ir.current().if_(self._contains(indices) if protected else True):
            self[indices] = value


def as_pointer(value: Any) -> Pointer:
    if isinstance(value, Tensor):
        return ~value
    if not isinstance(value, Pointer):
        raise error("type", f"expected a pointer or a tensor, not {value!r}")
    return value


@dataclasses.dataclass(frozen=True, eq=False)
class Declaration:
    """A tensor that comes to be when it is given a name. `scope` is None for a tensor pointer."""

    type: TensorType
    scope: str | None
    pointer: Pointer | None = None

    def allocate(self, name: str) -> Tensor:
        assert self.scope is not None
        layout = layout_of(self.type)
        shape = [unwrap(extent) for extent in (layout.shape if layout.is_row_major else [layout.size])]
        buffer = ir.current().allocate(name, self.type.dtype.name, shape, self.scope)
        return Tensor.over(buffer if layout.is_row_major else Pointer(buffer, self.type.dtype), layout)

    def __getitem__(self, key: Any) -> Any:
        return Tensor.at("view", as_pointer(self.pointer), self.type)[key]


class DeclareScope:
    Default = Register = "register"
    Shared = "shared"
    Global = "global"


def tensor(*arguments: Any, scope: str = "register", is_static: bool = False, **keywords: Any) -> Declaration:
    if arguments and arguments[0] in ("shared", "register", "global"):  # v0.2.2 takes the scope first
        scope, arguments = arguments[0], arguments[1:]
    scopes = {"shared": "shared", "register": "local", "default": "local"}
    if scope not in scopes:
        raise error("unsupported", f"a kernel cannot declare a tensor in the scope {scope!r}")
    return Declaration(tensor_type(*arguments, **keywords), scopes[scope])


def shared_tensor(dtype: Any, shape: Any = None, layout: DataLayout | None = None) -> Declaration:
    return Declaration(tensor_type(dtype, shape, layout), "shared")


def register_tensor(dtype: Any, shape: Any = None, layout: DataLayout | None = None) -> Declaration:
    return Declaration(tensor_type(dtype, shape, layout), "local")


def tensor_pointer(dtype: Any, shape: Any = None, layout: DataLayout | None = None, init: Any = None) -> Declaration:
    return Declaration(tensor_type(dtype, shape, layout), None, None if init is None else as_pointer(init))


def as_tensor_pointer(expr: Any, dtype: Any, shape: Any = None, layout: DataLayout | None = None) -> Declaration:
    return tensor_pointer(dtype, shape, layout, expr)


def view(ptr: Any, tp: TensorType) -> Declaration:
    return Declaration(tp, None, as_pointer(ptr))
