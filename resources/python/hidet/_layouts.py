"""Data layouts, which place a tensor's elements, and task mappings, which share a tile among workers."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from _tilescope import ir
from _tilescope.library import error

from ._values import Scalar, unwrap, wrap


def _extents(shape: Sequence[Any]) -> list[Any]:
    """Both f(2, 3) and f([2, 3]) are accepted."""
    return list(shape[0] if len(shape) == 1 and isinstance(shape[0], (list, tuple)) else shape)


def _strides(shape: Sequence[Any], ranks: Sequence[int] | None) -> list[Any]:
    """The dimension of the highest rank varies fastest."""
    order = range(len(shape)) if ranks is None else ranks
    return [math.prod([extent for extent, other in zip(shape, order, strict=True) if other > rank]) for rank in order]


def _reversed_ranks(shape: Sequence[Any]) -> list[int]:
    return list(reversed(range(len(shape))))


def _require_same_rank(outer: Sequence[Any], inner: Sequence[Any]) -> None:
    if len(outer) != len(inner):
        raise error("shape", f"the shapes {tuple(outer)} and {tuple(inner)} differ in rank, so they do not compose")


@dataclasses.dataclass(frozen=True, eq=False)
class DataLayout:
    shape: list[Any]
    size: Any
    serialize: Callable[..., Any]  # from indices to the offset
    is_row_major: bool = False

    def __call__(self, *indices: Any) -> Any:
        return self.serialize(*_extents(indices))

    def __mul__(self, inner: DataLayout) -> DataLayout:
        _require_same_rank(self.shape, inner.shape)

        def serialize(*indices: Any) -> Any:
            pairs = list(zip(indices, inner.shape, strict=True))
            return self(*(i // n for i, n in pairs)) * inner.size + inner(*(i % n for i, n in pairs))

        return DataLayout(
            [a * b for a, b in zip(self.shape, inner.shape, strict=True)], self.size * inner.size, serialize
        )

    def __add__(self, inner: DataLayout | Sequence[Any]) -> DataLayout:
        """Puts the dimensions of `inner` after these."""
        after = inner if isinstance(inner, DataLayout) else row_major(inner)
        rank = len(self.shape)
        return DataLayout(
            self.shape + after.shape, self.size * after.size, lambda *i: self(*i[:rank]) * after.size + after(*i[rank:])
        )

    def __radd__(self, outer: Sequence[Any]) -> DataLayout:
        return row_major(outer) + self

    def swizzle(self, dim: int, regards_dim: int | None = None, log_step: int = 0) -> DataLayout:
        other = 1 - dim if regards_dim is None else regards_dim

        def serialize(*indices: Any) -> Any:
            key = indices[other] // 2**log_step % self.shape[dim]
            return self(*indices[:dim], indices[dim] ^ key, *indices[dim + 1 :])

        return DataLayout(self.shape, self.size, serialize)

    def permute(self, perm: Sequence[int]) -> DataLayout:
        order = list(perm)
        return DataLayout(
            [self.shape[dim] for dim in order], self.size, lambda *i: self(*(i[order.index(d)] for d in range(len(i))))
        )

    def reshape(self, shape: Sequence[Any]) -> DataLayout:
        digits = list(zip(_strides(self.shape, None), self.shape, strict=True))
        linear = row_major(shape)
        return DataLayout(list(shape), self.size, lambda *i: self(*(linear(*i) // step % n for step, n in digits)))

    def local(self, *shape: Any) -> DataLayout:
        return self * local_layout(*shape)

    def row_major(self, *shape: Any) -> DataLayout:
        return self * row_major(*shape)

    def column_major(self, *shape: Any) -> DataLayout:
        return self * column_major(*shape)


def strided_layout(shape: Sequence[Any], ranks: Sequence[int] | None = None) -> DataLayout:
    strides = _strides(shape, ranks)
    return DataLayout(list(shape), math.prod(shape), lambda *i: sum(map(operator.mul, i, strides)), ranks is None)


def row_major(*shape: Any) -> DataLayout:
    return strided_layout(_extents(shape))


def column_major(*shape: Any) -> DataLayout:
    return strided_layout(_extents(shape), _reversed_ranks(_extents(shape)))


def local_layout(*shape: Any) -> DataLayout:
    """Each thread stores only its own element of the shape."""
    return DataLayout(_extents(shape), 1, lambda *_: 0)


@dataclasses.dataclass(frozen=True, eq=False)
class TaskMapping:
    """Its `layout` is the compiler's own: workers lie on the thread axis, and a worker's tasks on the register axis."""

    task_shape: tuple[int, ...]
    num_workers: int
    layout: ir.Handle

    @property
    def tasks_per_worker(self) -> int:
        return math.prod(self.task_shape) // self.num_workers

    def __mul__(self, inner: TaskMapping) -> TaskMapping:
        _require_same_rank(self.task_shape, inner.task_shape)
        layout = ir.Handle(ir.request("compose", self.layout, inner.layout)["handle"])
        shape = tuple(map(operator.mul, self.task_shape, inner.task_shape))
        return TaskMapping(shape, self.num_workers * inner.num_workers, layout)

    def spatial(self, *shape: Any, ranks: Sequence[int] | None = None) -> TaskMapping:
        return self * spatial(*shape, ranks=ranks)

    def repeat(self, *shape: Any, ranks: Sequence[int] | None = None, attrs: str | None = None) -> TaskMapping:
        return self * repeat(*shape, ranks=ranks)

    def on(self, worker: Any, bind_tuple: bool = False) -> MappedTasks:
        return MappedTasks(self, worker, bind_tuple)

    def task(self, worker: Any, number: Any) -> tuple[Any, ...]:
        return tuple(map(wrap, ir.request("held_element", self.layout, unwrap(worker), unwrap(number))))

    def __call__(self, worker: Any) -> list[tuple[Any, ...]]:
        return [self.task(worker % self.num_workers, number) for number in range(self.tasks_per_worker)]

    worker2task = __call__

    def map(self, worker: Any) -> tuple[Any, ...]:
        if self.tasks_per_worker != 1:
            raise error("shape", f"this mapping gives each worker {self.tasks_per_worker} tasks, not one; use on()")
        return self(worker)[0]

    single_task_of = map


@dataclasses.dataclass(frozen=True, eq=False)
class MappedTasks:
    """What `mapping.on(worker)` gives a for loop."""

    mapping: TaskMapping
    worker: Scalar | int
    bind_tuple: bool


def _mapping(axis: str, shape: Sequence[Any], ranks: Sequence[int] | None) -> TaskMapping:
    extents = tuple(operator.index(extent) for extent in _extents(shape))
    layout = ir.Handle(ir.request("strided_layout", extents, _strides(extents, ranks), axis)["handle"])
    return TaskMapping(extents, math.prod(extents) if axis == "thread" else 1, layout)


def spatial(*shape: Any, ranks: Sequence[int] | None = None) -> TaskMapping:
    return _mapping("thread", shape, ranks)


def repeat(*shape: Any, ranks: Sequence[int] | None = None, attrs: str | None = None) -> TaskMapping:
    return _mapping("register", shape, ranks)


def col_spatial(*shape: Any) -> TaskMapping:
    return spatial(*shape, ranks=_reversed_ranks(shape))


def col_repeat(*shape: Any, attrs: str | None = None) -> TaskMapping:
    return repeat(*shape, ranks=_reversed_ranks(shape))


def chain(*mappings: TaskMapping) -> TaskMapping:
    return functools.reduce(operator.mul, mappings)


def auto_map(
    *shape: int, workers: int, on_fail: Callable[[str], None] | None = None, ranks: Sequence[int] | None = None
) -> TaskMapping | None:
    """Neighbouring workers get neighbouring tasks."""
    if math.prod(shape) % workers != 0:
        message = f"the {math.prod(shape)} tasks of {shape} cannot be shared evenly among {workers} workers"
        if on_fail is None:
            raise error("shape", message)
        on_fail(message)
        return None
    shared = [1] * len(shape)
    for dim in sorted(range(len(shape)), key=lambda dim: dim if ranks is None else ranks[dim], reverse=True):
        shared[dim] = math.gcd(shape[dim], workers)
        workers //= shared[dim]
    return repeat(*map(operator.floordiv, shape, shared), ranks=ranks).spatial(*shared, ranks=ranks)
