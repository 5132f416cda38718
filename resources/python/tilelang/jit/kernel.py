"""A compiled kernel."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from _tilescope import ir, runtime
from _tilescope.dtype import DType
from _tilescope.library import error

from .._tracer.functions import PrimFunc
from .._tracer.trace import caller_span, unsupported
from ..profiler import Profiler
from ..utils.tensor import TensorSupplyType

_CURRENT_STREAM = -1


@dataclasses.dataclass
class KernelParam:
    dtype: DType
    shape: list[Any]  # empty for a scalar

    def __post_init__(self) -> None:
        self.dtype = DType(self.dtype)

    def is_scalar(self) -> bool:
        return not self.shape

    def is_unsigned(self) -> bool:
        return self.dtype.startswith("uint")

    def is_float8(self) -> bool:
        return self.dtype.startswith("float8")

    def is_boolean(self) -> bool:
        return self.dtype == "bool"

    def torch_dtype(self) -> Any:
        return self.dtype.as_torch()


def _viewed(tensor: Any, dtype: DType) -> Any:
    if hasattr(tensor, "element_size"):
        return tensor.view(dtype.as_torch()) if tensor.element_size() == 1 else tensor
    return tensor.view("uint8") if getattr(tensor, "itemsize", 0) == 1 else tensor  # NumPy has none of those types


class JITKernel:
    """Takes TileLang's options. The target is the one that Tilescope was started for, and there is one back end."""

    def __init__(
        self,
        func: PrimFunc,
        out_idx: Any = None,
        execution_backend: Any = None,
        target: Any = None,
        target_host: Any = None,
        verbose: Any = None,
        pass_configs: Mapping[Any, Any] | None = None,
        compile_flags: Any = None,
    ) -> None:
        if not isinstance(func, PrimFunc):
            raise error("type", f"only a @T.prim_func can be compiled, not a {type(func).__name__}", caller_span())
        kind = str(target.get("kind") if isinstance(target, dict) else target or "auto")
        if not kind.startswith(("auto", "cuda", "cutedsl", "nvidia")):
            raise unsupported(f"the target '{kind}' is not supported; Tilescope compiles for CUDA")
        self.prim_func = func
        self.out_idx = func.output_positions(out_idx)
        self.params = [KernelParam(p.dtype, p.shape if isinstance(p, ir.Buffer) else []) for p in func.params]
        self._has_encoded = any(param.dtype.is_encoded for param in self.params)
        self.pass_configs = dict(pass_configs or {})
        self.target, self.execution_backend = target, execution_backend
        self.latency = self.config = self.ref_latency = None
        self._compiled = runtime.CompiledKernel(func.script_to_compile(out_idx, pass_configs, compile_flags))
        self.adapter = self.torch_function = self.__call__

    def __class_getitem__(cls, item: Any) -> type:
        return cls

    def __call__(self, *args: Any, stream: Any = None, skip_tensor_validation: bool = False) -> Any:
        if stream is not None and stream != _CURRENT_STREAM:
            with runtime.on_stream(stream):
                return self(*args)
        return self._call_with_bytes(args) if self._has_encoded else self._compiled.call(args)

    def _call_with_bytes(self, args: tuple[Any, ...]) -> Any:
        """Tensors of the types that the IR lacks go in and come out as bytes."""
        inputs = [param for position, param in enumerate(self.params) if position not in self.out_idx]
        encoded = {position for position, param in enumerate(inputs) if param.dtype.is_encoded}
        returned = self._compiled(
            *(_viewed(value, DType("uint8")) if i in encoded else value for i, value in enumerate(args))
        )
        outputs = [returned] if len(self.out_idx) == 1 else returned or []
        types = [self.params[position].dtype for position in self.out_idx]
        outputs = [
            _viewed(value, dtype) if dtype.is_encoded else value for value, dtype in zip(outputs, types, strict=True)
        ]
        return outputs[0] if len(outputs) == 1 else outputs or None

    def get_profiler(self, tensor_supply_type: TensorSupplyType = TensorSupplyType.Auto) -> Profiler:
        return Profiler(self.params, self.out_idx, tensor_supply_type, self)

    def run_once(self, func: Any = None) -> Any:
        return self.get_profiler().run_once(func)

    def get_kernel_source(self, kernel_only: bool = True) -> str:
        return self._compiled.cuda_source()

    def get_host_source(self) -> str:
        """There is no host code: the launch plan is part of the module."""
        return self.prim_func.script()

    kernel_source = property(get_kernel_source)
    host_source = property(get_host_source)

    def show_source(self, which: str = "kernel") -> None:
        print(self.get_host_source() if which == "host" else self.get_kernel_source())

    def export_sources(self, kernel_path: str | None = None, host_path: str | None = None) -> None:
        for path, text in ((kernel_path, self.get_kernel_source), (host_path, self.get_host_source)):
            if path:
                Path(path).write_text(text(), encoding="utf-8")

    def show_ptx(self) -> None:
        print(self._compiled.ptx())

    def export_ptx(self, path: str) -> None:
        Path(path).write_text(self._compiled.ptx(), encoding="utf-8")

    def update_tuner_result(self, latency: Any, config: Any, ref_latency: Any) -> JITKernel:
        self.latency, self.config, self.ref_latency = latency, config, ref_latency
        return self

    def get_tuner_result(self) -> dict[str, Any]:
        return {"latency": self.latency, "config": self.config, "ref_latency": self.ref_latency}
