"""Launches, the indices of threads and blocks, and roles."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from _tilescope import ir
from _tilescope.library import error

from .._tracer.trace import Loop, SignatureKnown, current, launch, unsupported

__all__ = [
    "ClusterKernel", "Kernel", "WarpSpecialize", "get_block_binding", "get_block_bindings", "get_block_extent",
    "get_block_extents", "get_lane_idx", "get_thread_binding", "get_thread_bindings", "get_thread_extent",
    "get_thread_extents", "get_warp_group_idx", "get_warp_idx", "get_warp_idx_sync", "shuffle_elect", "thread_binding",
    "thread_return", "ws",
]  # fmt: skip

WARP = 32
WARP_GROUP = 128


@contextlib.contextmanager
def Kernel(
    *blocks: Any,
    threads: Any = None,
    prelude: str | None = None,
    cluster_dims: Any = None,
    is_cpu: bool = False,
    name: str | None = None,
) -> Iterator[Any]:
    """`prelude` is C code for external calls, which are refused where they are made. Launches have their own names."""
    trace = current()
    if trace.probing:
        raise SignatureKnown
    if is_cpu:
        raise unsupported("kernels for the CPU are not supported")
    if cluster_dims is not None and set(ir.as_list(cluster_dims)) != {1}:
        raise unsupported(f"clusters of blocks are not supported, and this launch asks for {cluster_dims}")
    trace.state = {}
    with trace.kernel(blocks, ir.as_list(WARP_GROUP if threads is None else threads)) as opened:
        yield opened.block_index[0] if len(blocks) == 1 else opened.block_index[: len(blocks)]


ClusterKernel = Kernel


def get_thread_binding(dim: int = 0) -> ir.Expr:
    return launch().thread_index(dim)


def get_thread_bindings() -> list[ir.Expr]:
    return [get_thread_binding(dim) for dim in range(3)]


def get_thread_extent(dim: int = 0) -> int:
    return launch().block[dim]


def get_thread_extents() -> list[int]:
    return list(launch().block)


def get_block_binding(dim: int = 0) -> ir.Expr:
    return launch().block_index[dim]


def get_block_bindings() -> list[ir.Expr]:
    return launch().block_index[: launch().rank]


def get_block_extent(dim: int = 0) -> Any:
    return launch().grid[dim]


def get_block_extents() -> list[Any]:
    return list(launch().grid)


def get_lane_idx(warp_size: Any = None) -> ir.Expr:
    return launch().linear_thread % (WARP if warp_size is None else warp_size)


def get_warp_idx(warp_size: Any = None) -> ir.Expr:
    return launch().linear_thread // (WARP if warp_size is None else warp_size)


get_warp_idx_sync = get_warp_idx


def get_warp_group_idx(warp_size: Any = None, warps_per_group: Any = None) -> ir.Expr:
    return get_warp_idx(warp_size) // (WARP_GROUP // WARP if warps_per_group is None else warps_per_group)


def shuffle_elect(thread_extent: int) -> ir.Expr:
    """True in one thread of each `thread_extent`; with 0, of the block."""
    thread = launch().linear_thread
    return (thread % thread_extent if thread_extent else thread) == 0


def thread_binding(start: Any, stop: Any = None, thread: str | None = None, *, annotations: Any = None) -> Loop:
    if isinstance(stop, str):
        start, stop, thread = 0, start, stop
    first, extent = (0, start) if stop is None else (start, stop - start)
    kind, _, axis_name = (thread or "").partition(".")
    if kind not in ("threadIdx", "blockIdx") or axis_name not in ("x", "y", "z"):
        raise unsupported(f"a loop cannot be bound to '{thread}'")
    axis = "xyz".index(axis_name)
    index = get_thread_binding(axis) if kind == "threadIdx" else get_block_binding(axis)
    launched = (launch().block if kind == "threadIdx" else launch().grid)[axis]
    if isinstance(extent, int) and isinstance(launched, int) and extent != launched:
        raise error("shape", f"{thread} is bound to an extent of {extent}, but the launch has {launched}")
    index = index if isinstance(first, int) and first == 0 else first + index
    return Loop(lambda: contextlib.nullcontext(index), index=index)


def thread_return() -> None:
    current().jump("return")


def ws(*warp_group_idx: int) -> contextlib.AbstractContextManager[None]:
    first, last = min(warp_group_idx), max(warp_group_idx)
    if set(warp_group_idx) != set(range(first, last + 1)):
        raise unsupported(f"the warp groups of one block of statements must be consecutive, not {warp_group_idx}")
    if not 0 <= first * WARP_GROUP < launch().threads:
        raise error("shape", f"a block of {launch().threads} threads has no warp group {first}")
    return current().role(first * WARP_GROUP, (last + 1) * WARP_GROUP)


WarpSpecialize = ws
