"""What the script gets in place of the kernels that are not wanted: enough to carry on to the one that is."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from typing import Any

from _tilescope import own_check, tensors
from _tilescope.dtype import DType

_MILLISECONDS = 1.0  # scripts divide by a time; what they print here is shown to nobody


def nothing(*arguments: Any, **options: Any) -> None:
    """A comparison of results that were never computed."""


def do_bench(function: Callable[[], Any], *arguments: Any, quantiles: Any = None, **options: Any) -> Any:
    function()
    return [_MILLISECONDS] * len(quantiles) if quantiles and len(quantiles) > 1 else _MILLISECONDS


def tuned(kernel: Kernel, config: dict[str, Any]) -> Any:
    kernel.config = config
    times = {"latency": _MILLISECONDS, "ref_latency": _MILLISECONDS}
    return types.SimpleNamespace(kernel=kernel, config=config, func=kernel.prim_func, libcode="", **times)


class Kernel:
    """Calling it gives zeros. It is its own profiler, and its other methods do nothing."""

    latency = ref_latency = _MILLISECONDS
    config: dict[str, Any] | None = None

    def __init__(self, func: Any, out_idx: Any) -> None:
        self.prim_func = func
        positions = func.attrs.get("tilelang_out_idx", []) if out_idx is None else out_idx
        self.out_idx = [int(i) % len(func.params) for i in ([positions] if isinstance(positions, int) else positions)]
        self.adapter = self.torch_function = self.func = self

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        own_check.lose_reference()
        params, buffers = list(self.prim_func.params), self.prim_func.buffer_map
        sizes = {}
        for param, value in zip([p for i, p in enumerate(params) if i not in self.out_idx], inputs, strict=False):
            if param not in buffers:
                sizes[str(param)] = value
            elif value is not None:
                sizes.update(zip(map(str, buffers[param].shape), value.shape, strict=False))
        given = [value for value in inputs if tensors.is_tensor(value)]
        outputs = [_zeros(buffers[params[position]], sizes, given) for position in self.out_idx]
        return outputs[0] if len(outputs) == 1 else outputs or None

    def get_profiler(self, *arguments: Any, **options: Any) -> Kernel:
        own_check.lose_reference()
        return self

    def do_bench(self, function: Any = None, *arguments: Any, **options: Any) -> Any:
        return do_bench(nothing, **options)

    def get_kernel_source(self, *arguments: Any, **options: Any) -> str:
        own_check.code_is_real = False
        own_check.lose_reference()
        return ""

    get_host_source = get_kernel_source
    kernel_source = property(get_kernel_source)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return nothing


def _zeros(buffer: Any, sizes: dict[str, Any], inputs: list[Any]) -> Any:
    # An extent prints as the Python expression that it is.
    names = {**sizes, "T": types.SimpleNamespace(min=min, max=max, int64=int, int32=int)}
    shape = [int(eval(str(extent), names)) for extent in buffer.shape]
    dtype = DType(str(buffer.dtype))
    if inputs and not tensors.is_torch(inputs[0]) and hasattr(sys.modules["numpy"], dtype):
        return sys.modules["numpy"].zeros(shape, str(dtype))
    if dtype.bits == 4:
        shape[-1] //= 2
    zeros = sys.modules["torch"].empty(shape, dtype=dtype.as_torch(), device="cuda")
    tensors.clear(zeros.view(sys.modules["torch"].uint8) if dtype.bits <= 8 and shape else zeros)
    return zeros
