"""Parameters, sizes, allocations and views."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from _tilescope import ir
from _tilescope.dtype import DType
from _tilescope.library import error

from .._tracer.trace import TensorType, Undeclared, Variable, current, unsupported

__all__ = [
    "Buffer", "FragmentBuffer", "LocalBuffer", "SharedBuffer", "StridedTensor", "Tensor", "alloc_barrier",
    "alloc_buffer", "alloc_fragment", "alloc_global", "alloc_local", "alloc_reducer", "alloc_shared", "alloc_tmem",
    "alloc_var", "const", "decl_buffer", "dynamic", "empty", "make_tensor", "match_buffer", "ptr", "reshape",
    "symbolic", "view",
]  # fmt: skip

ptr = DType("handle")

_SCOPES = {
    "global": "global",
    "shared": "shared",
    "shared.dyn": "shared",
    "shared.tmem": "tmem",
    "local": "local",
    "local.var": "local",
    "local.fragment": "fragment",
}


def _as_shape(shape: Any) -> tuple[Any, ...]:
    return tuple(ir.as_list(shape))


def _refuse_hints(hints: dict[str, Any]) -> None:
    """TVM's buffers take some that change nothing here. Any other keyword is a mistake."""
    if unknown := hints.keys() - {"align", "axis_separators", "buffer_type", "name", "offset_factor", "span"}:
        raise error("type", f"a buffer takes no argument '{min(unknown)}'")


class _TensorAnnotation:
    """`T.Tensor(shape, dtype)` or `T.Tensor[shape, dtype]`. Given `data`, it is a view of that buffer."""

    def __call__(
        self,
        shape: Any,
        dtype: Any = "float32",
        data: Any = None,
        strides: Any = None,
        elem_offset: Any = None,
        scope: Any = None,
        **hints: Any,
    ) -> Any:
        if data is not None:
            return decl_buffer(shape, dtype, data, strides, elem_offset, **hints)
        _refuse_hints(hints)
        if elem_offset:
            raise unsupported("a parameter cannot have an elem_offset; pass a view of the tensor")
        return TensorType(_as_shape(shape), DType(dtype), None if strides is None else _as_shape(strides))

    def __getitem__(self, key: Any) -> Any:
        only_extents = not isinstance(key, tuple) or all(ir.is_number(item) for item in key)
        return self(key) if only_extents else self(*key)

    def __or__(self, other: Any) -> Any:
        return self

    __ror__ = __or__

    def from_ptr(self, pointer_var: Any, shape: Any, dtype: Any = "float32", strides: Any = None) -> Any:
        return match_buffer(pointer_var, shape, dtype, strides=strides)


class _StridedAnnotation(_TensorAnnotation):
    def __call__(self, shape: Any, strides: Any, dtype: Any = "float32", **others: Any) -> Any:  # type: ignore[override]
        return super().__call__(shape, dtype, strides=strides, **others)


Tensor = Buffer = SharedBuffer = FragmentBuffer = LocalBuffer = _TensorAnnotation()
StridedTensor = _StridedAnnotation()


def match_buffer(param: Any, shape: Any, dtype: Any = "float32", *, strides: Any = None, **hints: Any) -> Any:
    if not isinstance(param, Undeclared):
        raise unsupported("a tensor can be made of a pointer parameter, but not of an address that a kernel computes")
    return current().declare_parameter(param.name, Tensor(shape, dtype, strides=strides or None, **hints))


def make_tensor(ptr: Any, shape: Any, dtype: Any = "float32", strides: Any = None) -> Any:
    return match_buffer(ptr, shape, dtype, strides=strides)


def _one_or_all(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


def dynamic(name: str, dtype: Any = "int32") -> Any:
    return _one_or_all([ir.variable(each, dtype) for each in name.replace(",", " ").split()])


symbolic = dynamic


def const(name: str, dtype: Any = "int32") -> Any:
    trace = current()
    if trace.constants is None:
        raise error("unsupported", "T.const needs a @tilelang.jit function; a prim_func takes T.dynamic sizes")
    names = name.replace(",", " ").split()
    for each in names:
        if each not in trace.constants:
            if not trace.probing:
                raise error("shape", f"'{each}' is not an extent or a stride of any tensor parameter")
            trace.constants[each] = ir.variable(each, dtype)
    return _one_or_all([trace.constants[each] for each in names])


def empty(*shape: Any, dtype: Any = "float32") -> TensorType:
    if shape and isinstance(shape[0], (tuple, list)):
        if len(shape) > 2:
            raise error("type", "T.empty takes a shape and a type")
        shape, dtype = tuple(shape[0]), (*shape[1:], dtype)[0]
    return TensorType(shape, DType(dtype), is_output=True)


def alloc_buffer(shape: Any, dtype: Any = "float32", scope: str = "global", **hints: Any) -> ir.Buffer:
    _refuse_hints(hints)
    if scope not in _SCOPES:
        raise unsupported(f"the scope '{scope}' is not supported")
    return current().allocate(f"{_SCOPES[scope]}_buffer", dtype, _as_shape(shape), _SCOPES[scope])


def alloc_shared(shape: Any, dtype: Any, scope: str = "shared.dyn") -> ir.Buffer:
    return alloc_buffer(shape, dtype, scope)


def alloc_fragment(shape: Any, dtype: Any, scope: str = "local.fragment") -> ir.Buffer:
    return alloc_buffer(shape, dtype, scope)


def alloc_local(shape: Any, dtype: Any, scope: str = "local") -> ir.Buffer:
    return alloc_buffer(shape, dtype, scope)


def alloc_global(shape: Any, dtype: Any, scope: str = "global") -> ir.Buffer:
    return alloc_buffer(shape, dtype, scope)


def alloc_tmem(shape: Any, dtype: Any) -> ir.Buffer:
    return alloc_buffer(shape, dtype, "shared.tmem")


def alloc_var(dtype: Any, *args: Any, scope: str = "local.var", init: Any = None) -> Variable:
    """After the type come an initial value, a scope, or both."""
    for stated in (*args, scope):
        if isinstance(stated, str) and _SCOPES.get(stated) != "local":
            raise unsupported(f"a variable is each thread's own, so it cannot have the scope '{stated}'")
    values = [value for value in (*args, init) if value is not None and not isinstance(value, str)]
    if len(values) > 1:
        raise error("type", "T.alloc_var takes one initial value")
    variable = Variable(current().allocate("variable", dtype, (), "local")[()])
    variable[0] = values[0] if values else 0
    return variable


def alloc_barrier(arrive_count: int | Sequence[int]) -> ir.Buffer:
    counts = _as_shape(arrive_count)
    return current().allocate("barriers", "mbarrier", (len(counts),), "shared", arrivals=counts)


def alloc_reducer(shape: Any, dtype: Any, op: str = "sum", replication: str | None = None) -> ir.Buffer:
    if op not in ("sum", "max", "min", "bitand", "bitor", "bitxor"):
        raise unsupported(f"a reducer cannot take the operation '{op}'")
    if op.startswith("bit") and DType(dtype).is_float:
        raise error("type", f"a bitwise reducer needs integers, not {dtype}")
    reducer = alloc_fragment(shape, dtype)
    current().send("annotate_reducer", reducer, op)
    current().state[f"reducer {reducer.handle}"] = op
    return reducer


def _viewed_type(base: Any, dtype: Any) -> DType:
    if not isinstance(base, ir.Buffer):
        raise error("type", f"only a whole buffer can take another shape or type, not {base!r}")
    kind = DType(dtype or base.dtype)
    if kind != base.dtype and (kind.is_encoded or base.dtype.is_encoded):
        raise unsupported(f"a buffer of {base.dtype} cannot be viewed as {kind}")
    return kind


def view(src: ir.Buffer, shape: Any = None, dtype: Any = None, strides: Any = None) -> ir.Buffer:
    dtype = _viewed_type(src, dtype)
    shape = _as_shape(src.shape if shape is None else shape)
    return current().reshape(src, dtype, shape) if strides is None else decl_buffer(shape, dtype, src, strides)


def reshape(src: ir.Buffer, shape: Any) -> ir.Buffer:
    return view(src, shape)


def decl_buffer(
    shape: Any,
    dtype: Any = "float32",
    data: Any = None,
    strides: Any = None,
    elem_offset: Any = None,
    scope: str = "global",
    **hints: Any,
) -> ir.Buffer:
    """A view of `data`, or without that a new buffer."""
    _refuse_hints(hints)
    if data is None:
        if strides or elem_offset:
            raise unsupported("only a view of another buffer's data can have strides or an elem_offset")
        return alloc_buffer(shape, dtype, scope)
    dtype = _viewed_type(data, dtype)
    offset = 0 if elem_offset is None else elem_offset * dtype.bytes
    return current().declared(current().view(f"{data.name}_view", data, dtype, _as_shape(shape), strides, offset))
