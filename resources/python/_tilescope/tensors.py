"""torch tensors and NumPy arrays behind one set of functions. Neither package is imported before it is needed."""

from __future__ import annotations

import ctypes
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from _tilescope import library

_DLPACK_CPU = 1
_FRESH_BYTES = 32 << 20  # malloc maps a block of this size anew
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


def is_foreign(value: Any) -> bool:
    """An array of another library, such as CuPy or JAX."""
    return hasattr(value, "__dlpack__") and not is_tensor(value)


def borrow(name: str, value: Any, is_written: bool) -> Any:
    """A tensor on the memory of a foreign array. On a GPU, torch's stream waits for the array's own."""
    if is_written and _library_of(value).__name__ == "jax.numpy":
        raise library.error("type", f"the kernel writes '{name}', but a JAX array cannot be changed; use out_idx")
    fits_numpy = value.__dlpack_device__()[0] == _DLPACK_CPU and str(getattr(value, "dtype", "")) not in _NOT_IN_NUMPY
    try:
        return importlib.import_module("numpy" if fits_numpy else "torch").from_dlpack(value)
    except (ImportError, BufferError, RuntimeError) as error:
        raise library.error("type", f"'{name}' cannot be taken by DLPack: {error}") from None


def like(foreign: Any, tensor: Any) -> Any:
    """The tensor as an array of the same library, where that has a way to take it."""
    take = getattr(_library_of(foreign), "from_dlpack", None)
    return take(tensor) if take else tensor


def _library_of(foreign: Any) -> Any:
    if hasattr(foreign, "__array_namespace__"):
        return foreign.__array_namespace__()
    return sys.modules[type(foreign).__module__.partition(".")[0]]


def check_form(name: str, tensor: Any) -> None:
    """Refuses what a dtype, a shape and strides in elements do not describe."""
    if is_torch(tensor):
        if not (tensor.is_cpu or tensor.is_cuda) or tensor.is_meta:
            raise library.error("type", f"'{name}' is not on the CPU or a CUDA GPU")
        if tensor.is_neg():
            raise library.error("type", f"'{name}' is negated lazily; pass its resolve_neg()")
    elif any(stride % tensor.itemsize for stride in tensor.strides):
        raise library.error("shape", f"'{name}' has strides of {tensor.strides} bytes, which are not whole elements")


def check_memory(name: str, tensor: Any, is_written: bool) -> None:
    if not address(tensor) and 0 not in tensor.shape:
        raise library.error("type", f"'{name}' has no memory")
    if is_written and not is_torch(tensor) and not tensor.flags.writeable:
        raise library.error("type", f"the kernel writes '{name}', but the call's array is read-only")


def gpu_of_all(named: dict[str, Any]) -> int:
    """The one GPU that any of them are on, or -1."""
    names = {gpu: name for name, tensor in named.items() if (gpu := gpu_of(tensor)) >= 0}
    if len(names) > 1:
        places = " and ".join(f"'{name}' is on cuda:{gpu}" for gpu, name in names.items())
        raise library.error("type", f"a call runs on one GPU, but {places}")
    return next(iter(names), -1)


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
    if gpu_of(tensor) >= 0 or tensor.nbytes < _FRESH_BYTES:
        tensor[...] = 0


def assign(target: Any, source: Any) -> None:
    (target.detach() if is_torch(target) else target)[...] = source.detach() if is_torch(source) else source


def _storage_of(tensor: Any) -> Any:
    """All from its first element to its last, as one row."""
    span = Allocation(0, "", list(tensor.shape), list(strides(tensor))).span()
    if is_torch(tensor):
        return tensor.detach().as_strided((span,), (1,))
    return sys.modules["numpy"].lib.stride_tricks.as_strided(tensor, (span,), (tensor.itemsize,))


def aligned_copy(tensor: Any) -> Any:
    """Of its storage, so that elements which share memory still do."""
    storage = _storage_of(tensor)
    if is_torch(tensor):
        return storage.clone().as_strided(tensor.shape, tensor.stride())
    return sys.modules["numpy"].ndarray(tensor.shape, tensor.dtype, storage.copy(), 0, tensor.strides)


def is_same_view(first: Any, second: Any) -> bool:
    return address(first) == address(second) and describe(first) == describe(second)


def overlap(first: Any, second: Any) -> bool:
    starts = address(first), address(second)
    ends = starts[0] + _storage_of(first).nbytes, starts[1] + _storage_of(second).nbytes
    return gpu_of(first) == gpu_of(second) and max(starts) < min(ends)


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
    ctypes.memmove(address(tensor), memory + described["offset"], wanted.span() * tensor.itemsize)
    return tensor
