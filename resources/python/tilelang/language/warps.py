"""Shuffles, votes, and reductions across threads."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from _tilescope import ir
from _tilescope.library import error

from .._tracer.trace import current, launch, unsupported
from .buffers import alloc_var
from .kernel import WARP
from .memory import address_of
from .sync import FULL_MASK, sync_threads

__all__ = [
    "__fns", "activemask", "all_sync", "any_sync", "attr", "ballot", "ballot_sync", "comm_reducer", "match_all_sync",
    "match_any_sync", "shfl_down", "shfl_sync", "shfl_up", "shfl_xor", "tvm_thread_allreduce", "tvm_warp_activemask",
    "tvm_warp_shuffle", "tvm_warp_shuffle_down", "tvm_warp_shuffle_up", "warp_reduce_bitand", "warp_reduce_bitor",
    "warp_reduce_max", "warp_reduce_min", "warp_reduce_sum",
]  # fmt: skip


def _shuffle(name: str, value: Any, delta: Any, width: Any = WARP, mask: Any = FULL_MASK) -> ir.Expr:
    return ir.apply(name, mask, value, delta, width)


shfl_xor = functools.partial(_shuffle, "shuffle_xor")
shfl_down = functools.partial(_shuffle, "shuffle_down")
shfl_up = functools.partial(_shuffle, "shuffle_up")


def shfl_sync(value: Any, srcLane: Any, width: Any = WARP, mask: Any = FULL_MASK) -> ir.Expr:
    return _shuffle("shuffle_index", value, srcLane, width, mask)


def _with_mask_first(name: str) -> Callable[..., ir.Expr]:
    return lambda mask, value, lane, width, warp_size: _shuffle(name, value, lane, width, mask)


tvm_warp_shuffle = _with_mask_first("shuffle_index")
tvm_warp_shuffle_up = _with_mask_first("shuffle_up")
tvm_warp_shuffle_down = _with_mask_first("shuffle_down")


def any_sync(predicate: Any, mask: Any = FULL_MASK) -> ir.Expr:
    return ir.apply("vote_any", mask, predicate).astype("int32")


def all_sync(predicate: Any, mask: Any = FULL_MASK) -> ir.Expr:
    return ir.apply("vote_all", mask, predicate).astype("int32")


def ballot_sync(predicate: Any, mask: Any = FULL_MASK) -> ir.Expr:
    return ir.apply("ballot", mask, predicate).astype("uint64")


def ballot(predicate: Any) -> ir.Expr:
    return ballot_sync(predicate)


def tvm_warp_activemask() -> ir.Expr:
    return ir.apply("active_mask")


def activemask() -> ir.Expr:
    return tvm_warp_activemask().astype("uint64")


def match_any_sync(value: Any, mask: Any = FULL_MASK) -> ir.Expr:
    """The lanes that agree with this one on every bit."""
    trace = current()
    value = ir.typed(value)
    bits = trace.let("bits", ir.reinterpret(f"uint{value.dtype.bits}", value))
    peers = alloc_var("uint32", mask)
    with trace.loop(0, value.dtype.bits) as position:
        bit = trace.let("bit", (bits >> position) & 1 != 0)
        voters = trace.let("voters", ir.apply("ballot", mask, bit))
        peers[0] &= ir.apply("select", bit, voters, ~voters)
    return peers.element


def match_all_sync(value: Any, mask: Any = FULL_MASK) -> ir.Expr:
    lanes = ir.cast("uint32", mask)
    return ir.apply("select", match_any_sync(value, mask) == lanes, lanes, ir.cast("uint32", 0))


def __fns(mask: Any, base: Any, offset: Any) -> ir.Expr:
    """The position of the `offset`-th set bit from `base` on, downwards if negative; all ones if there is none."""
    trace = current()
    offset = trace.let("offset", ir.cast("int32", offset))
    found, seen = alloc_var("uint32", FULL_MASK), alloc_var("int32")
    with trace.loop(0, ir.apply("select", offset == 0, 1, WARP)) as step:
        position = trace.let("position", ir.cast("int32", base) + ir.apply("select", offset < 0, -step, step))
        with trace.if_((position >= 0) & (position < WARP) & ((ir.cast("uint32", mask) >> position) & 1 != 0)):
            seen[0] += 1
            with trace.if_(seen == ir.apply("max", abs(offset), 1)):
                found[0] = position
    return found.element


def _butterfly(combine: Callable[[Any, Any], Any], value: Any, lanes: int = WARP) -> ir.Expr:
    trace = current()
    value = trace.let("partial", value)
    for step in reversed(range(lanes.bit_length() - 1)):
        value = trace.let("partial", combine(value, trace.let("other", shfl_xor(value, 1 << step))))
    return value


warp_reduce_sum, warp_reduce_max, warp_reduce_min, warp_reduce_bitand, warp_reduce_bitor = (
    functools.partial(_butterfly, functools.partial(ir.apply, name))
    for name in ("add", "max", "min", "bitand", "bitor")
)


@dataclasses.dataclass
class comm_reducer:
    combiner: Callable[[Any, Any], Any]
    identity: Sequence[Any]


def attr(node: Any, attr_key: str, value: Any) -> contextlib.AbstractContextManager[None]:
    """Of TVM's attributes only the one that names the next cross-thread reduction changes what a kernel computes."""
    if isinstance(node, comm_reducer):
        current().state["allreduce"] = node
    elif attr_key in ("thread_extent", "virtual_thread"):
        raise unsupported(f"the attribute '{attr_key}' is not supported; launch with T.Kernel")
    return contextlib.nullcontext()


def _axis_of(thread: ir.Expr) -> int:
    for axis in range(3):
        if launch().thread_index(axis) is (thread if thread.source is None else thread.source):
            return axis
    raise unsupported(f"threads are reduced along one of their bindings, which {thread} is not")


def tvm_thread_allreduce(size: Any, value: Any, condition: Any, result: Any, *threads: Any, dtype: Any = None) -> None:
    trace = current()
    reducer = trace.state.get("allreduce")
    if reducer is None:
        raise error("type", "T.tvm_thread_allreduce needs a T.attr with a T.comm_reducer around it")
    if int(size) != 1:
        raise unsupported("threads can reduce one value at a time")
    total = ir.apply("select", condition, value, reducer.identity[0])
    for thread in threads:
        total = _reduce_along(_axis_of(thread), reducer.combiner, total)
    trace.store(address_of(result), total)


def _reduce_along(axis: int, combine: Callable[[Any, Any], Any], value: ir.Expr) -> ir.Expr:
    """By shuffles as far as a warp reaches, then through shared memory."""
    trace, block = current(), launch()
    extent, stride = block.block[axis], math.prod(block.block[:axis])
    lanes = math.gcd(extent, WARP) if stride == 1 and block.threads % WARP == 0 else 1
    value = _butterfly(combine, value, lanes)
    if lanes == extent:
        return value
    partials = trace.allocate("partials", value.dtype, (block.threads,), "shared")
    sync_threads()
    partials[block.linear_thread] = value
    sync_threads()
    first = trace.let("first", block.linear_thread - block.thread_index(axis) * stride)
    total = alloc_var(value.dtype, partials[first])
    with trace.loop(lanes, extent, lanes) as other:
        total[0] = combine(total, partials[first + other * stride])
    return total.element
