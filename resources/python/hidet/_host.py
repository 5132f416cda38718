"""Hidet's tensors and helpers on the host."""

from __future__ import annotations

import importlib.util
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from _tilescope import devices, own_check, timing

from ._types import DataType, data_type


class Tensor:
    """A NumPy array, or a torch tensor where the data is on a GPU or of a type that NumPy lacks.

    With no GPU, or no torch, a `cuda` tensor stays in host memory.
    """

    def __init__(self, array: Any, device: str = "cpu") -> None:
        self.array = array
        self.device = device

    def __tilescope_array__(self) -> Any:
        return self.array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype='{self.dtype}', device='{self.device}')\n{self.array}"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    @property
    def dtype(self) -> DataType:
        return data_type(str(self.array.dtype).removeprefix("torch."))

    def to(self, dtype: Any = None, device: Any = None) -> Tensor:
        moved = self if device is None else self.cpu() if str(device) == "cpu" else self.cuda()
        if dtype is None:
            return moved
        name = data_type(dtype).name
        if isinstance(moved.array, np.ndarray) and hasattr(np, name):
            return Tensor(moved.array.astype(name), moved.device)
        return Tensor(moved.torch().to(name.as_torch()), moved.device)

    def astype(self, dtype: Any) -> Tensor:
        return self.to(dtype)

    def cuda(self) -> Tensor:
        if self.device == "cuda":
            return self
        if devices.device().is_gpu and importlib.util.find_spec("torch"):
            return Tensor(self.torch().cuda(), "cuda")
        return Tensor(self._copy(), "cuda")

    def cpu(self) -> Tensor:
        if self.device == "cpu":
            return self
        return Tensor(self._copy() if isinstance(self.array, np.ndarray) else self._copy().cpu())

    def _copy(self) -> Any:
        return self.array.copy() if isinstance(self.array, np.ndarray) else self.array.clone()

    def numpy(self) -> Any:
        return self.array if isinstance(self.array, np.ndarray) else self.array.cpu().numpy()

    def torch(self) -> Any:
        import torch

        if not isinstance(self.array, np.ndarray):
            return self.array
        return torch.from_numpy(self.array)


def asarray(obj: Any, dtype: Any = None, device: Any = None) -> Tensor:
    if not isinstance(obj, Tensor):
        array = np.array(obj)
        # Python's floats become float32, as in Hidet.
        obj = Tensor(array.astype(np.float32) if array.dtype == np.float64 and not hasattr(obj, "dtype") else array)
    return obj.to(dtype, device)


def from_torch(torch_tensor: Any) -> Tensor:
    return Tensor(torch_tensor, torch_tensor.device.type)


def full(shape: Sequence[int], fill_value: Any, dtype: Any = "float32", device: Any = "cpu") -> Tensor:
    return Tensor(np.full(shape, fill_value)).to(dtype, device)


def zeros(shape: Sequence[int], dtype: Any = "float32", device: Any = "cpu") -> Tensor:
    return full(shape, 0, dtype, device)


def ones(shape: Sequence[int], dtype: Any = "float32", device: Any = "cpu") -> Tensor:
    return full(shape, 1, dtype, device)


def empty(shape: Sequence[int], dtype: Any = "float32", device: Any = "cpu") -> Tensor:
    """Floats start as NaN, so that an element that no kernel writes shows."""
    return full(shape, np.nan if data_type(dtype).is_float() else 0, dtype, device)


def randn(
    shape: Sequence[int], dtype: Any = "float32", mean: float = 0.0, stddev: float = 1.0, device: Any = "cpu"
) -> Tensor:
    return Tensor(np.random.normal(mean, stddev, tuple(shape))).to(dtype, device)


def randint(low: int, high: int | None = None, shape: Sequence[int] = (), dtype: Any = "int32") -> Tensor:
    return Tensor(np.asarray(np.random.randint(low, high, tuple(shape)))).to(dtype)


def _like(make: Callable[..., Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda data: make(data.shape, data.dtype, device=data.device)


empty_like, zeros_like, ones_like, randn_like = _like(empty), _like(zeros), _like(ones), _like(randn)


def _as_float64(value: Any) -> Any:
    array = value.array if isinstance(value, Tensor) else value
    return np.asarray(array.detach().double().cpu() if hasattr(array, "detach") else array, np.float64)


@own_check.comparison
def assert_close(actual: Any, expected: Any, rtol: float = 1e-5, atol: float = 1e-5) -> None:
    np.testing.assert_allclose(_as_float64(actual), _as_float64(expected), rtol=rtol, atol=atol)


def benchmark_func(
    run_func: Callable[[], Any], *args: Any, warmup: int = 1, number: int = 5, repeat: int = 5, median: bool = True
) -> float | list[float]:
    """Milliseconds for one call. Tilescope's timer chooses how many calls to make."""
    times = timing.benchmark(lambda: run_func(*args))
    return statistics.median(times) if median else times


def synchronize() -> None:
    if devices.device().is_gpu and importlib.util.find_spec("torch"):
        import torch

        torch.cuda.synchronize()
