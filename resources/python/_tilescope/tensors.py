"""torch tensors and NumPy arrays behind one set of functions. Neither package is imported before it is needed."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from _tilescope import library

_NOT_IN_NUMPY = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


class Allocation(NamedTuple):
    slot: int
    dtype: str
    shape: list[int]
    strides: list[int]

    def span(self) -> int:
        if 0 in self.shape:
            return 0
        return 1 + sum((extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True))


def is_torch(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_tensor(value: Any) -> bool:
    return is_torch(value) or isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ()))


def unwrap(value: Any) -> Any:
    return value.__tilescope_array__() if hasattr(value, "__tilescope_array__") else value


def dtype_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def gpu_of(tensor: Any) -> int:
    """The GPU's index, or -1 for host memory."""
    return tensor.get_device() if is_torch(tensor) else -1


def address(tensor: Any) -> int:
    return tensor.data_ptr() if is_torch(tensor) else tensor.ctypes.data


def strides(tensor: Any) -> tuple[int, ...]:
    return tensor.stride() if is_torch(tensor) else tuple(stride // tensor.itemsize for stride in tensor.strides)


def describe(tensor: Any) -> dict[str, Any]:
    shape = list(tensor.shape)
    return {"dtype": dtype_name(tensor), "shape": shape, "strides": strides(tensor), "on_gpu": gpu_of(tensor) >= 0}


def allocator(wanted: Allocation, use_torch: bool, gpu: int) -> Callable[[], Any]:
    """A function that makes such a tensor, uninitialised."""
    if use_torch or wanted.dtype in _NOT_IN_NUMPY:
        try:
            import torch
        except ImportError:
            raise library.error("unsupported", f"NumPy has no {wanted.dtype}, so this call needs torch") from None
        kind = {"dtype": getattr(torch, wanted.dtype), "device": torch.device("cpu" if gpu < 0 else f"cuda:{gpu}")}
        return functools.partial(torch.empty_strided, tuple(wanted.shape), tuple(wanted.strides), **kind)
    import numpy

    dtype = numpy.dtype(wanted.dtype)
    byte_strides = [stride * dtype.itemsize for stride in wanted.strides]
    return lambda: numpy.ndarray(wanted.shape, dtype, numpy.empty(wanted.span(), dtype), 0, byte_strides)


def clear(tensor: Any) -> None:
    """A large block of host memory is fresh from the system, and so is zero without being touched."""
    if gpu_of(tensor) >= 0 or tensor.nbytes < 1 << 25:
        tensor[...] = 0


def assign(target: Any, source: Any) -> None:
    (target.detach() if is_torch(target) else target)[...] = source.detach() if is_torch(source) else source


def aligned_copy(tensor: Any) -> Any:
    like = Allocation(0, dtype_name(tensor), list(tensor.shape), list(strides(tensor)))
    copy = allocator(like, is_torch(tensor), gpu_of(tensor))()
    assign(copy, tensor)
    return copy


def contiguous_on_host(tensor: Any) -> Any:
    if is_torch(tensor):
        return tensor.detach().cpu().contiguous()
    return sys.modules["numpy"].require(tensor, requirements="C")


def sample(tensor: Any, count: int = 64) -> list[float]:
    """Some of its values, from all over it: enough to know it again after a copy or a cast."""
    size = tensor.numel() if is_torch(tensor) else tensor.size
    step = max(size // count, 1) | 1
    if is_torch(tensor):
        return tensor.detach().reshape(-1)[::step].cpu().double().tolist()
    return tensor.flat[::step].astype("float64").tolist()


def copy_of(described: dict[str, Any], memory: int, use_torch: bool) -> Any:
    """A tensor that the parent sent."""
    wanted = Allocation(0, described["dtype"], described["shape"], described["strides"])
    tensor = allocator(wanted, use_torch, -1)()
    itemsize = tensor.element_size() if is_torch(tensor) else tensor.itemsize
    ctypes.memmove(address(tensor), memory + described["offset"], wanted.span() * itemsize)
    return tensor
