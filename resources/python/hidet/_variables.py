"""Declaring a script's variables, and assigning to them."""

from __future__ import annotations

import ast
import dataclasses
import numbers
from collections.abc import Iterable
from typing import Any

from _tilescope import ir
from _tilescope.library import error

from ._tensors import Declaration, Tensor, as_pointer, layout_of
from ._types import DataType, PointerType, TensorType, data_type
from ._values import Pointer, Scalar, offset_type, type_of, unwrap, variable, wrap


def changed_names(statements: Iterable[ast.stmt]) -> set[str]:
    """The names that these statements may change: by assignment, through `~name`, or as ldmatrix's registers."""
    names: list[ast.AST] = []
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, (ast.Assign, ast.AugAssign)):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                names += target.elts if isinstance(target, (ast.Tuple, ast.List)) else [target]
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert):
            names.append(node.operand)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("ldmatrix", "address")):
            names += ast.walk(node)
    return {name.id for name in names if isinstance(name, ast.Name)}


def _fixed(name: str, value: Any) -> Any:
    """`value` as it is now, whatever happens later to the memory that it reads."""
    return wrap(ir.current().let(name, value.expr)) if isinstance(value, Scalar) else value


def _declare_pointer(name: str, pointer: Pointer, mutable: bool) -> Pointer:
    if mutable:
        offset = variable(f"{name}_offset", offset_type(pointer.buffer), pointer.offset)
        return Pointer(pointer.buffer, pointer.dtype, offset)
    return Pointer(pointer.buffer, pointer.dtype, _fixed(f"{name}_offset", pointer.offset))


def _declare_tensor(name: str, declaration: Declaration, mutable: bool) -> Any:
    if declaration.scope is not None:
        return declaration.allocate(name)
    if declaration.pointer is None:
        return declaration  # it becomes a tensor when it is first assigned to
    if not mutable and layout_of(declaration.type).is_row_major:
        return Tensor.at(name, declaration.pointer, declaration.type)
    pointer = _declare_pointer(name, declaration.pointer.cast(declaration.type.dtype), mutable)
    return Tensor.over(pointer, layout_of(declaration.type))


def _has_type(value: Any, declared: TensorType) -> bool:
    layout = layout_of(declared)
    if not isinstance(value, Tensor) or not isinstance(value.storage, ir.Buffer) or not layout.is_row_major:
        return False
    # A pointer to a slice has the declared strides, which are the tensor's own only if the inner extents agree.
    rank = len(value.layout.shape)
    inner = [*value.layout.shape[rank - len(layout.shape) + 1 :], *layout.shape[1:]]
    half = len(inner) // 2
    return (
        value.storage.dtype == declared.dtype.name
        and value.free == list(range(rank - len(layout.shape), rank))
        and all(isinstance(extent, int) for extent in inner)
        and inner[:half] == inner[half:]
    )


def declare(name: str, value: Any, mutable: bool, declared: Any = None) -> Any:
    """What `name` stands for from here on. Mappings, layouts, lists and strings stay Python's own values."""
    if declared in (int, float, bool):
        declared = data_type(declared)
    if isinstance(declared, TensorType) and not _has_type(value, declared):
        value = Declaration(declared, "local") if value is None else Declaration(declared, None, as_pointer(value))
    elif isinstance(declared, PointerType):
        value = as_pointer(value).cast(declared.base_type)

    if isinstance(declared, DataType) or isinstance(value, (Scalar, numbers.Real)):
        dtype = declared if isinstance(declared, DataType) else type_of(value)
        if mutable or value is None:
            return variable(name, dtype, value)
        return value if declared is None and not isinstance(value, Scalar) else _fixed(name, dtype(value))
    if isinstance(value, Declaration):
        return _declare_tensor(name, value, mutable)
    if isinstance(value, Pointer):
        return _declare_pointer(name, value, mutable)
    if isinstance(value, Tensor):
        corner = [_fixed(f"{name}_corner", index) for index in value.corner]
        return dataclasses.replace(value, corner=corner)
    return value


def snapshot(value: Any) -> Any:
    """In `a, b = b, a`, the right side is read before anything is written."""
    if isinstance(value, Pointer):
        return _declare_pointer("pointer", value, mutable=False)
    return _fixed("_", value)


def assign(name: str, current: Any, value: Any) -> None:
    """Stores to a variable that `declare` made mutable."""
    if isinstance(current, Scalar):
        current.assign(unwrap(value))
        return
    pointer = current.storage if isinstance(current, Tensor) else current
    if not isinstance(pointer, Pointer) or not isinstance(pointer.offset, Scalar):
        raise error(
            "unsupported", f"'{name}' is fixed when translating, so it cannot change in a run-time loop or branch"
        )
    target = as_pointer(value.pointer if isinstance(value, Declaration) else value).cast(pointer.dtype)
    if target.buffer is not pointer.buffer:
        raise error("unsupported", f"'{name}' points into '{pointer.buffer}', and cannot move to '{target.buffer}'")
    pointer.offset.assign(target.offset)
