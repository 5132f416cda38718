"""Script modules, and the compiled functions that they build."""

from __future__ import annotations

import functools
import inspect
import math
import sys
import types
from typing import Any

from _tilescope import ir, publishing, runtime
from _tilescope.library import error

from ._expressions import evaluate
from ._function import Function
from ._host import Tensor as HostTensor
from ._tensors import Tensor, layout_of
from ._translator import Translator
from ._types import DataType, PointerType, TensorType, data_type
from ._values import Pointer, Scalar

_ENTRY_KINDS = ("public", "cuda_kernel", "cpu_kernel")
_open_modules: list[ScriptModule] = []


def _parameter(function: Function, parameter: inspect.Parameter) -> tuple[ir.Buffer | ir.Expr, Any]:
    """What the launch passes, and what the script sees."""
    name, declared = parameter.name, parameter.annotation
    if isinstance(declared, DataType) or declared in (int, float, bool):
        scalar = ir.variable(name, data_type(declared).name)
        return scalar, Scalar(scalar)
    if isinstance(declared, TensorType) and (layout := layout_of(declared)).is_row_major:
        buffer = ir.tensor(name, declared.dtype.name, layout.shape, span=function.span)
        return buffer, Tensor.over(buffer, layout)
    if not isinstance(declared, (TensorType, PointerType)):
        raise error("type", f"the parameter '{name}' needs a scalar, tensor or pointer type", function.span)
    # A pointer is a flat tensor whose length comes from the call, so that accesses past its end can be found.
    dtype = declared.dtype if isinstance(declared, TensorType) else declared.base_type
    buffer = ir.tensor(name, dtype.name, [ir.variable(f"{name}_length", "int64")], span=function.span)
    return buffer, Pointer(buffer, dtype)


def _calls_kernel(function: Function) -> bool:
    called = (function.captured.get(name) for name in function.names)
    return any(isinstance(other, Function) and other.kind == "cuda_kernel" for other in called)


def trace(function: Function) -> str:
    """The source snapshot of an entry function. Host code that launches nothing runs as a kernel of one thread."""
    stated = function.setting("func_name")
    name = evaluate(stated, dict(function.captured)) if stated else function.name
    builder = ir.Builder(name, function.span, tile_rules=False)
    parameters = {key: _parameter(function, value) for key, value in function.signature.parameters.items()}
    with builder.activated():
        arguments = {key: seen for key, (_, seen) in parameters.items()}
        Translator(function).run(arguments, launch=function.kind != "public" or not _calls_kernel(function))
    return builder.finish([passed for passed, _ in parameters.values()])


class CompiledFunction:
    def __init__(self, function: Function) -> None:
        self._kernel = runtime.CompiledKernel(trace(function))

    def __call__(self, *arguments: Any) -> None:
        if len(arguments) == len(self._kernel.params):
            arguments = tuple(map(self._as_declared, self._kernel.params, arguments))
        self._kernel(*arguments)

    @staticmethod
    def _as_declared(parameter: Any, argument: Any) -> Any:
        """Hidet passes only addresses, so a tensor of another shape is welcome if its elements lie side by side."""
        array = argument.array if isinstance(argument, HostTensor) else argument
        if not parameter.shape or not hasattr(array, "reshape") or tuple(array.shape) == tuple(parameter.shape):
            return array
        if not (array.is_contiguous() if hasattr(array, "is_contiguous") else array.flags.c_contiguous):
            raise error("shape", f"'{parameter.name}' is a pointer, so its tensor must be contiguous")
        if len(parameter.shape) == 1:
            return array.reshape(-1)
        return array.reshape(parameter.shape) if math.prod(array.shape) == math.prod(parameter.shape) else array

    def source(self, color: bool = False) -> str:
        return self._kernel.cuda_source()


class ScriptModule:
    """Stands for Hidet's script module, its IRModule and its compiled module alike."""

    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self._compiled = functools.cache(CompiledFunction)

    def __enter__(self) -> ScriptModule:
        _open_modules.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _open_modules.pop()
        if exception[0] is None and (entries := self._entries()):
            publishing.declare(lambda: trace(entries[0]))

    def _entries(self) -> list[Function]:
        """A public function named `launch` comes first, then other public ones, then kernels."""
        entries = [function for function in self.functions.values() if function.kind in _ENTRY_KINDS]
        return sorted(entries, key=lambda function: (function.kind != "public", function.name != "launch"))

    def ir_module(self) -> ScriptModule:
        return self

    def build(self) -> ScriptModule:
        self["launch"]  # a mistake is reported here, not at the first call
        return self

    def __getitem__(self, name: str) -> CompiledFunction:
        if name in self.functions:
            return self._compiled(self.functions[name])
        entries = self._entries()
        if name != "launch" or not entries:
            raise error("type", f"this module has no kernel or public function for '{name}'")
        if len(entries) > 1 and entries[0].kind != "public":
            raise error(
                "type", "a module with several kernels needs a public function that launches them", entries[1].span
            )
        return self._compiled(entries[0])

    def __call__(self, *arguments: Any) -> None:
        self["launch"](*arguments)

    def source(self, color: bool = False) -> str:
        return self["launch"].source()


def script(function: types.FunctionType) -> Function:
    made = Function(function, sys._getframe(1))
    if _open_modules:
        _open_modules[-1].functions[made.name] = made
    return made


def add_packed_func(ir_module: ScriptModule, func: Function, pack_func_name: str) -> None:
    ir_module.functions[pack_func_name] = ir_module.functions.pop(func.name, func)


def build_ir_module(ir_module: ScriptModule, func_name: str = "launch", **options: Any) -> CompiledFunction:
    return ir_module[func_name]
