"""Hidet's public modules, made from the names that this package implements."""

from __future__ import annotations

import functools
import math
import sys
import types
from typing import Any

from _tilescope.library import error

from . import _function, _host, _layouts, _loops, _module, _operators, _primitives, _tensors, _types, _values


def _pick(module: types.ModuleType, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


def _ignored(*arguments: Any, **keywords: Any) -> None:
    """Settings of Hidet's own compiler and cache, which change no result."""


_TYPES = {
    **_types.DATA_TYPES,
    **_pick(_types, "DataType PointerType TensorType data_type tensor_type void_p"),
    "byte_p": _types.void_p,
    "tensor_pointer_type": _types.tensor_type,
}
_DECLARATIONS = _pick(
    _tensors, "DeclareScope as_tensor_pointer register_tensor shared_tensor tensor tensor_pointer view"
)
_MAPPINGS = {
    **_pick(_layouts, "TaskMapping auto_map chain col_repeat col_spatial repeat spatial"),
    "row_repeat": _layouts.repeat,
    "row_spatial": _layouts.spatial,
}
_LAYOUTS = {
    **_pick(_layouts, "DataLayout column_major local_layout row_major strided_layout"),
    "row_layout": _layouts.row_major,
    "col_layout": _layouts.column_major,
}
_EXPRESSIONS = {
    **_pick(_primitives, "address cast deref printf"),
    "Expr": _values.Scalar,
    "bitwise_not": functools.partial(_values.apply, "bitnot"),
    "if_then_else": functools.partial(_values.apply, "select"),
    "logical_not": functools.partial(_values.apply, "not"),
    "logical_and": functools.partial(_primitives.combined, "and"),
    "logical_or": functools.partial(_primitives.combined, "or"),
}
_CUDA = {
    **_pick(
        _primitives,
        "threadIdx blockIdx blockDim gridDim dynamic_shared_memory syncthreads syncthreads_and syncthreads_count "
        "syncthreads_or syncwarp shfl_sync shfl_up_sync shfl_down_sync shfl_xor_sync atomic_add atomic_sub atomic_min "
        "atomic_max atomic_exchange atomic_cas cp_async cp_async_commit_group cp_async_wait_group cp_async_wait_all "
        "ldmatrix MmaConfig mma_sync",
    ),
    **_pick(_tensors, "register_tensor shared_tensor"),
    "active_mask": functools.partial(_values.apply, "active_mask"),
    "set_kernel_max_dynamic_smem_bytes": _ignored,
}
_SCRIPTS = {"script": _module.script, "script_module": _module.ScriptModule}
_FUNCTIONS = {"Function": _function.Function, "IRModule": _module.ScriptModule}
_BUILD = _pick(_module, "build_ir_module")
_TIMING = _pick(_host, "benchmark_func")

_MODULES: dict[str, dict[str, Any]] = {
    "": {
        **_types.DATA_TYPES,
        **_SCRIPTS,
        **_pick(_host, "Tensor asarray from_torch empty zeros ones full randn randint"),
        **_pick(_host, "empty_like zeros_like ones_like randn_like"),
        "from_numpy": _host.Tensor,
    },
    ".cuda": {"synchronize": _host.synchronize, "available": lambda: True},
    ".driver": _BUILD,
    ".drivers": _BUILD,
    ".graph": {"Operator": _operators.Operator, "Tensor": _host.Tensor},
    ".graph.ops": {},
    ".graph.ops.utils": _pick(_operators, "input_like"),
    ".ir": {**_TYPES, **_EXPRESSIONS, **_FUNCTIONS},
    ".ir.compute": _pick(_operators, "TensorNode compute reduce"),
    ".ir.dtypes": _TYPES,
    ".ir.expr": _EXPRESSIONS,
    ".ir.func": _FUNCTIONS,
    ".ir.layout": _LAYOUTS,
    ".ir.mapping": _MAPPINGS,
    ".ir.module": _FUNCTIONS,
    ".ir.primitives": {**_primitives.MATH, **_CUDA, "printf": _primitives.printf},
    ".ir.primitives.cuda": _CUDA,
    **{f".ir.primitives.cuda.{name}": _CUDA for name in ("atomic", "mma", "shfl", "smem", "sync", "vars")},
    ".ir.primitives.math": _primitives.MATH,
    ".ir.task": _pick(_operators, "Task"),
    ".ir.type": _TYPES,
    ".lang": {
        **_TYPES,
        **_DECLARATIONS,
        **_MAPPINGS,
        **_EXPRESSIONS,
        **_SCRIPTS,
        **_FUNCTIONS,
        **_pick(_loops, "grid meta"),
        "DataLayout": _layouts.DataLayout,
        "attr": _function.Attributes(legacy=True),
        "attrs": _function.Attributes(),
        "range": _loops.script_range,
    },
    ".lang.cuda": _CUDA,
    ".lang.layout": _LAYOUTS,
    ".lang.mapping": _MAPPINGS,
    ".lang.types": {**_TYPES, **_DECLARATIONS},
    ".option": dict.fromkeys(
        ("cache_dir", "search_space", "save_lower_ir", "parallel_build", "cache_operator"), _ignored
    ),
    ".transforms": {},
    ".transforms.tools": _pick(_module, "add_packed_func"),
    ".utils": {
        **_TIMING,
        "assert_close": _host.assert_close,
        "prod": math.prod,
        "cdiv": lambda a, b: (a + b - 1) // b,
    },
    ".utils.benchmark": _TIMING,
}


class _Unsupported:
    """A name of Hidet's that is not implemented. It may be imported; using it is the error."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise error("unsupported", f"{self._name} is not supported")

    __getitem__ = __invert__ = __call__

    def __getattr__(self, field: str) -> Any:
        return _missing(self._name, field)


def _missing(owner: str, name: str) -> _Unsupported:
    if name.startswith("_"):
        raise AttributeError(name)
    return _Unsupported(f"{owner}.{name}")


def install() -> None:
    for suffix, names in _MODULES.items():
        name = f"hidet{suffix}"
        module = sys.modules.setdefault(name, types.ModuleType(name))
        vars(module).update(names, __getattr__=functools.partial(_missing, name))
        vars(module).setdefault("__path__", [])
        if suffix:
            parent, _, child = name.rpartition(".")
            setattr(sys.modules[parent], child, module)
