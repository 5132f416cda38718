"""The kinds of loop, and the orders in which persistent blocks visit tiles."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

from _tilescope import devices

from .._tracer import statements
from .._tracer.trace import Loop, current
from . import scalars
from .buffers import alloc_var

__all__ = [
    "Else", "If", "Parallel", "Persistent", "PersistentTileScheduler", "Pipelined", "Serial", "Then", "Unroll",
    "Vectorized", "While", "grid", "index_to_coordinates", "loop_break", "parallel", "serial", "unroll", "vectorized",
]  # fmt: skip


def serial(start: Any, stop: Any = None, step: Any = None, *, annotations: Any = None) -> Loop:
    return statements.serial(start, stop, step)


def unroll(
    start: Any,
    stop: Any = None,
    step: Any = None,
    *,
    explicit: bool = False,
    unroll_factor: int | None = None,
    annotations: Any = None,
) -> Loop:
    return statements.serial(start, stop, step, "unrolled" if unroll_factor is None else "serial")


def vectorized(start: Any, stop: Any = None, *, annotations: Any = None) -> Loop:
    return statements.serial(start, stop, kind="vectorized")


Serial, Unroll, Vectorized = serial, unroll, vectorized


def Pipelined(
    start: Any,
    stop: Any = None,
    num_stages: int = 0,
    order: Any = None,
    stage: Any = None,
    sync: Any = None,
    group: Any = None,
    annotations: Any = None,
) -> Loop:
    """Of a schedule written out by hand only the number of stages is kept."""
    return _pipelined(start, stop, 1, num_stages or (max(stage) + 1 if stage else 0))


def _pipelined(start: Any, stop: Any, step: Any, stages: int) -> Loop:
    if not stages:
        return statements.serial(start, stop, step)
    return statements.serial(start, stop, step, "pipelined", num_stages=stages)


def Parallel(
    *extents: Any,
    coalesced_width: Any = None,
    loop_layout: Any = None,
    prefer_async: Any = None,
    annotations: Any = None,
) -> Loop:
    layout = loop_layout or (annotations or {}).get("parallel_loop_layout")

    @contextlib.contextmanager
    def block() -> Iterator[Any]:
        with current().parallel(extents, layout and layout.fitted()) as indices:
            yield indices[0] if len(indices) == 1 else indices

    return Loop(block)


def parallel(start: Any, stop: Any = None, *, annotations: Any = None) -> Loop:
    @contextlib.contextmanager
    def block() -> Iterator[Any]:
        with current().parallel([start if stop is None else stop - start]) as (index,):
            yield index if stop is None else start + index

    return Loop(block)


def grid(*extents: Any) -> Loop:
    @contextlib.contextmanager
    def block() -> Iterator[Any]:
        with contextlib.ExitStack() as loops:
            indices = [loops.enter_context(current().loop(0, extent)) for extent in extents]
            yield indices[0] if len(indices) == 1 else indices

    return Loop(block)


def While(condition: Any) -> contextlib.AbstractContextManager[None]:
    return current().while_(lambda: condition)


def If(condition: Any) -> contextlib.AbstractContextManager[None]:
    return current().if_(condition)


def Then() -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def Else() -> contextlib.AbstractContextManager[None]:
    current().else_()
    return contextlib.nullcontext()


def loop_break() -> None:
    current().jump("break")


def index_to_coordinates(index: Any, shape: Sequence[Any]) -> list[Any]:
    return [index // math.prod(shape[dim + 1 :]) % extent for dim, extent in enumerate(shape)]


def _in_panels(tile: Any, rows: Any, columns: Any, panel: Any) -> tuple[Any, Any]:
    """The row and column of a tile, when tiles are numbered row by row within panels of columns."""
    trace = current()
    first = trace.let("first_column", tile // (rows * panel) * panel)
    within = trace.let("in_panel", tile - first * rows)
    whole = isinstance(columns, int) and isinstance(panel, int) and columns % panel == 0
    width = panel if whole else trace.let("panel_width", scalars.clamp(columns - first, 1, panel))
    return within // width, first + within % width


def Persistent(
    domain: Sequence[Any],
    wave_size: Any,
    index: Any,
    group_size: Any = 8,
    num_stages: int = 0,
    *,
    annotations: Any = None,
) -> Loop:
    @contextlib.contextmanager
    def block() -> Iterator[Any]:
        with _pipelined(index, math.prod(domain), wave_size, num_stages).open() as tile:
            panel = scalars.min(group_size, domain[-1])
            row, column = _in_panels(current().let("tile", tile), math.prod(domain[:-1]), domain[-1], panel)
            yield [*index_to_coordinates(row, domain[:-1]), column] if len(domain) > 1 else column

    return Loop(block)


class PersistentTileScheduler:
    def __init__(
        self,
        num_m_tiles: Any,
        num_n_tiles: Any,
        num_workers: Any = None,
        swizzle_size: Any = 1,
        column_major: bool = True,
        cluster_size: int = 1,
        stateful: bool = True,
        name: str | None = None,
    ) -> None:
        self.cluster_size = cluster_size
        self.num_workers = devices.device().sm_count // cluster_size if num_workers is None else num_workers
        self.swizzle_size = swizzle_size
        self._column_major = column_major
        self._tiles = (scalars.ceildiv(num_m_tiles, cluster_size), num_n_tiles)
        if stateful:
            self._state = {field: alloc_var("int32") for field in ("m_idx", "n_idx", "linear_idx", "current_iter")}
            for field, variable in self._state.items():
                statements.bind(f"{name or 'tile'}_{field}", variable)
                setattr(self, field, variable.element)

    def coord(self, tile_id: Any) -> tuple[Any, Any]:
        if self._column_major:
            return _in_panels(tile_id, *self._tiles, self.swizzle_size)
        column, row = _in_panels(tile_id, self._tiles[1], self._tiles[0], self.swizzle_size)
        return row, column

    def update_current_idx(self, linear_idx: Any) -> None:
        self._state["m_idx"][0], self._state["n_idx"][0] = self.coord(linear_idx)

    def _move_to(self, tile: Any, iteration: Any) -> None:
        self._state["linear_idx"][0], self._state["current_iter"][0] = tile, iteration
        self.update_current_idx(self._state["linear_idx"])

    def init(self, worker_id: Any) -> None:
        self._move_to(worker_id, 0)

    def next_tile(self) -> None:
        self._move_to(self._state["linear_idx"] + self.num_workers, self._state["current_iter"] + 1)

    def valid(self) -> Any:
        return self._state["linear_idx"] < self._tiles[0] * self._tiles[1]
