"""What a for loop can run over."""

from __future__ import annotations

import contextlib
import dataclasses
import types
from collections.abc import Iterator, Sequence
from typing import Any

from _tilescope import ir
from _tilescope.library import error

from ._layouts import MappedTasks
from ._values import unwrap, wrap

# Registers can be indexed only by constants, so a worker's tasks are unrolled unless they are very many.
_MOST_UNROLLED_TASKS = 256


@dataclasses.dataclass(frozen=True, eq=False)
class Grid:
    """Nested run-time loops, each as (start, stop, step)."""

    ranges: list[tuple[Any, Any, Any]]
    unrolled: bool = False
    bind_tuple: bool = False

    def __iter__(self) -> Iterator[int]:
        """In a comprehension, a range is Python's own."""
        (only,) = self.ranges
        return iter(range(*only))


def script_range(end: Any, real_end: Any = None, step: Any = 1) -> Grid:
    return Grid([(0, end, step) if real_end is None else (end, real_end, step)])


def grid(*extents: Any, attrs: str | None = None, bind_tuple: bool = False) -> Grid:
    if len(extents) == 1 and isinstance(extents[0], (list, tuple)):
        extents, bind_tuple = tuple(extents[0]), True
    if extents and isinstance(extents[-1], str):
        *leading, attrs = extents
        extents = tuple(leading)
    return Grid([(0, extent, 1) for extent in extents], "u" in (attrs or ""), bind_tuple)


# Loops over these are unrolled while translating.
meta = types.SimpleNamespace(range=lambda extent: list(range(extent)), each=list)


@contextlib.contextmanager
def open_grid(loops: Grid) -> Iterator[Sequence[Any]]:
    kind = "unrolled" if loops.unrolled else "serial"
    with contextlib.ExitStack() as stack:
        opened = [ir.current().loop(*map(unwrap, bounds), kind=kind) for bounds in loops.ranges]  # type: ignore[misc]
        yield [wrap(stack.enter_context(loop)) for loop in opened]


@contextlib.contextmanager
def open_tasks(tasks: MappedTasks, surplus_workers_wrap: bool) -> Iterator[Sequence[Any]]:
    builder, mapping, worker = ir.current(), tasks.mapping, tasks.worker
    _, highest = builder.send("bounds", unwrap(worker))
    if not surplus_workers_wrap and not isinstance(worker, int) and highest + 1 < mapping.num_workers:
        raise error("shape", f"this mapping needs {mapping.num_workers} workers, but {worker} is at most {highest}")
    surplus = highest >= mapping.num_workers
    with contextlib.ExitStack() as stack:
        if surplus and surplus_workers_wrap:
            worker = worker % mapping.num_workers
        elif surplus:
            stack.enter_context(builder.if_(unwrap(worker < mapping.num_workers)))
        kind = "unrolled" if mapping.tasks_per_worker <= _MOST_UNROLLED_TASKS else "serial"
        number = builder.let(
            "task", builder.send("open_loop", kind, 0, mapping.tasks_per_worker, 1, {}, mapping.layout)
        )
        yield mapping.task(worker, wrap(number))
        builder.send("close")
