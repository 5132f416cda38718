"""Barriers, fences, and waits for asynchronous work."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from _tilescope import ir
from _tilescope.library import error

from .._tracer.trace import current, launch, place_of, unsupported
from .buffers import alloc_barrier

__all__ = [
    "barrier_arrive", "barrier_wait", "cp_async_barrier_noinc", "create_list_of_mbarrier", "dec_max_nreg",
    "fence_proxy_async", "get_mbarrier", "inc_max_nreg", "mbarrier_arrive", "mbarrier_arrive_expect_tx",
    "mbarrier_expect_tx", "mbarrier_wait_parity", "named_barrier_arrive", "ptx_arrive_barrier",
    "ptx_arrive_barrier_expect_tx", "set_max_nreg", "sync_global", "sync_grid", "sync_threads", "sync_warp",
    "syncthreads_and", "syncthreads_count", "syncthreads_or", "tcgen05_after_thread_sync", "tcgen05_before_thread_sync",
    "tcgen05_mma_arrive", "tma_store_arrive", "tma_store_wait", "tvm_storage_sync", "wait_wgmma", "warpgroup_arrive",
    "warpgroup_commit_batch", "warpgroup_wait",
]  # fmt: skip

FULL_MASK = 0xFFFFFFFF


def _operation(name: str) -> Callable[[], None]:
    return lambda: current().call(name)


sync_grid = sync_global = _operation("sync_grid")
fence_proxy_async = _operation("fence_proxy_async")
tma_store_arrive = _operation("tma_commit")
warpgroup_arrive = _operation("wgmma_fence")
warpgroup_commit_batch = _operation("wgmma_commit")
tcgen05_before_thread_sync = _operation("tc_fence_before")
tcgen05_after_thread_sync = _operation("tc_fence_after")


def sync_threads(barrier_id: Any = None, arrive_count: Any = None) -> None:
    if barrier_id is None and arrive_count is not None:
        raise error("type", "a barrier for only some of the threads needs a barrier_id")
    if barrier_id is None:
        current().call("sync_threads")
    else:
        current().call("barrier_sync", barrier_id, launch().threads if arrive_count is None else arrive_count)


def named_barrier_arrive(barrier_id: Any, thread_count: Any) -> None:
    current().call("barrier_arrive", barrier_id, thread_count)


def sync_warp(mask: Any = None) -> None:
    current().call("sync_warp", ir.cast("uint32", FULL_MASK if mask is None else mask))


def tvm_storage_sync(storage_scope: str, *barrier: Any) -> None:
    {"global": sync_grid, "warp": sync_warp}.get(storage_scope, sync_threads)(*barrier)


def syncthreads_count(predicate: Any) -> ir.Expr:
    return current().count_in_block(predicate)


def syncthreads_and(predicate: Any) -> ir.Expr:
    return ir.cast("int32", syncthreads_count(predicate) == launch().threads)


def syncthreads_or(predicate: Any) -> ir.Expr:
    return ir.cast("int32", syncthreads_count(predicate) != 0)


def create_list_of_mbarrier(*counts: Any) -> None:
    current().state["mbarriers"] = alloc_barrier(counts[0] if isinstance(counts[0], list) else counts)


def get_mbarrier(index: Any) -> ir.Expr:
    if "mbarriers" not in current().state:
        raise error("type", f"{index!r} is not an mbarrier; make one with T.alloc_barrier")
    return current().state["mbarriers"][index]


def barrier_of(barrier: Any) -> ir.Expr:
    """An array of barriers stands for its first, and a number for one of T.create_list_of_mbarrier's."""
    barrier = place_of(barrier)
    if isinstance(barrier, ir.Buffer):
        return barrier[0]
    return barrier if getattr(barrier, "dtype", None) == "mbarrier" else get_mbarrier(barrier)


def mbarrier_wait_parity(mbarrier: Any, parity: Any) -> None:
    current().call("mbarrier_wait", barrier_of(mbarrier), ir.cast("int32", parity) & 1)


def mbarrier_arrive(mbarrier: Any, cta_id: Any = None) -> None:
    if cta_id is not None:
        raise unsupported("another block's barrier is out of reach, because clusters of blocks are not supported")
    current().call("mbarrier_arrive", barrier_of(mbarrier))


def tcgen05_mma_arrive(mbar: Any, arrive_2cta: bool = False) -> None:
    if arrive_2cta:
        raise unsupported("another block's barrier is out of reach, because clusters of blocks are not supported")
    current().call("tc_commit", barrier_of(mbar))


def mbarrier_expect_tx(mbarrier: Any, tx: Any) -> None:
    current().call("mbarrier_expect_tx", barrier_of(mbarrier), tx)


def mbarrier_arrive_expect_tx(mbarrier: Any, tx: Any) -> None:
    current().call("mbarrier_arrive_expect_tx", barrier_of(mbarrier), tx)


def cp_async_barrier_noinc(barrier: Any) -> None:
    current().call("cp_async_mbarrier_arrive", barrier_of(barrier))


barrier_wait = mbarrier_wait_parity
barrier_arrive = ptx_arrive_barrier = mbarrier_arrive
ptx_arrive_barrier_expect_tx = mbarrier_arrive_expect_tx


def tma_store_wait(count: int = 0, read: bool = True) -> None:
    current().call("tma_wait", count, read=read)


def wait_wgmma(id: int) -> None:
    current().call("wgmma_wait", id)


def warpgroup_wait(num_mma: int) -> None:
    wait_wgmma(num_mma)


def set_max_nreg(reg_count: int, is_inc: Any) -> None:
    current().call("set_max_registers", reg_count, increase=bool(is_inc))


inc_max_nreg = functools.partial(set_max_nreg, is_inc=True)
dec_max_nreg = functools.partial(set_max_nreg, is_inc=False)
