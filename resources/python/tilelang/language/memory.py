"""Atomics, and the operations that take the address of an element."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

from _tilescope import ir
from _tilescope.dtype import DType

from .._tracer.trace import corner_of, current, place_of, unsupported
from .kernel import WARP

__all__ = [
    "__ldg", "access_ptr", "address_of", "atomic_add", "atomic_addx2", "atomic_addx4", "atomic_and", "atomic_cas",
    "atomic_exchange", "atomic_load", "atomic_max", "atomic_min", "atomic_or", "atomic_store", "atomic_xor", "dp4a",
    "ptx_commit_group", "ptx_cp_async", "ptx_ldmatrix", "ptx_mma", "ptx_wait_group", "tvm_access_ptr",
    "type_annotation",
]  # fmt: skip


def _order(memory_order: str | None) -> str | None:
    return {"relaxed": None, "consume": "acquire"}.get(memory_order or "relaxed", memory_order)


def _atomic(
    kind: str,
    dst: Any,
    value: Any,
    memory_order: str | None = None,
    return_prev: bool = False,
    use_tma: bool = False,
    annotations: Any = None,
) -> Any:
    return current().atomic(kind, place_of(dst), value, _order(memory_order), return_prev)


atomic_add, atomic_max, atomic_min, atomic_and, atomic_or, atomic_xor = (
    functools.partial(_atomic, kind) for kind in ("add", "max", "min", "and", "or", "xor")
)
atomic_exchange = functools.partial(_atomic, "exchange", return_prev=True)


def atomic_cas(dst: Any, expected: Any, value: Any, memory_order: str | None = None) -> Any:
    return current().atomic("compare_exchange", address_of(dst), value, _order(memory_order), expected=expected)


def atomic_load(src: Any, memory_order: str = "seq_cst") -> Any:
    return current().atomic("load", address_of(src), 0, _order(memory_order), previous=True)


def atomic_store(dst: Any, src: Any, memory_order: str = "seq_cst") -> None:
    current().atomic("store", address_of(dst), src, _order(memory_order))


def address_of(base: Any, offset: Any = 0) -> ir.Expr:
    """An address is the element that it points at; `offset` moves it along the last dimension."""
    buffer, indices = corner_of(base)
    return buffer[[*indices[:-1], *(last + offset for last in indices[-1:])]]


def access_ptr(base: Any, access_type: Any = "r", *extents: Any, offset: Any = 0, extent: Any = None) -> ir.Expr:
    return address_of(base, offset)


def type_annotation(dtype: Any) -> DType:
    return DType(dtype)


def tvm_access_ptr(ptype: Any, data: ir.Buffer, offset: Any, extent: Any, rw_mask: Any) -> ir.Expr:
    if getattr(ptype, "dtype", ptype) != data.dtype:
        raise unsupported(f"a pointer into '{data.name}' must have its type, {data.dtype}; T.view gives it another")
    return data.access_ptr(rw_mask, offset=offset)


def __ldg(load_or_buf: Any, index: Any = None) -> ir.Expr:
    return ir.operand(load_or_buf) if index is None else load_or_buf[index]


def _atomic_add_run(count: int, dst: Any, value: Any) -> None:
    trace = current()
    with trace.loop(0, count, kind="unrolled") as lane:
        trace.atomic("add", address_of(dst, trace.let("lane", lane)), address_of(value, lane))


atomic_addx2 = functools.partial(_atomic_add_run, 2)
atomic_addx4 = functools.partial(_atomic_add_run, 4)


def dp4a(A: Any, B: Any, C: Any) -> None:
    products = (address_of(A, lane).astype("int32") * address_of(B, lane).astype("int32") for lane in range(4))
    current().store(address_of(C), sum(products, address_of(C)))


def run_at(address: Any, count: int) -> ir.Expr:
    first = address_of(address)
    *outer, last = first.indices
    return first.buffer[[*outer, slice(last, last + count)]]  # type: ignore[index]


def ptx_cp_async(dst_access_ptr: Any, src_access_ptr: Any, num_elems: int, predicate: Any = None) -> None:
    valid = [] if predicate is None else [ir.cast("bool", predicate)]
    if num_elems * address_of(src_access_ptr).dtype.bytes < 4:  # too narrow for the instruction
        value = run_at(src_access_ptr, num_elems)
        current().store(run_at(dst_access_ptr, num_elems), ir.apply("select", *valid, value, 0) if valid else value)
        return
    current().call("cp_async", run_at(src_access_ptr, num_elems), run_at(dst_access_ptr, num_elems), *valid)


def ptx_ldmatrix(trans: Any, num: int, src_access_ptr: Any, dst_access_ptr: Any) -> None:
    row, held = (address_of(address) for address in (src_access_ptr, dst_access_ptr))
    registers = run_at(held, 4 * num // held.dtype.bytes)
    current().call("ldmatrix", run_at(row, 16 // row.dtype.bytes), registers, transposed=bool(trans))


def ptx_mma(dtype: Any, shape: str, A_layout: str, B_layout: str, *operands: Any) -> None:
    """After the three types, which are the buffers' own, come each operand's buffer and its offset."""
    m, n, k = map(int, re.findall(r"\d+", shape))
    if (A_layout, B_layout) != ("row", "col"):
        raise unsupported(f"mma.sync takes its operands as row and col, not {A_layout} and {B_layout}")
    firsts = (address_of(*operands[position : position + 2]) for position in (3, 5, 7))
    runs = (run_at(first, size // WARP) for first, size in zip(firsts, (m * k, n * k, m * n), strict=True))
    current().call("mma", *runs, m=m, n=n, k=k)


def _load_words(words: int, src: Any, pred: Any = None) -> ir.Expr:
    value = ir.reinterpret(DType("uint32").with_lanes(words), run_at(src, 4 * words // src.dtype.bytes))
    return value if pred is None else ir.apply("select", pred, value, ir.cast("uint32", 0))


def _store_words(words: int, dst: Any, value: Any, pred: Any = None) -> None:
    count = 4 * words // dst.dtype.bytes
    with current().if_(True if pred is None else pred):
        current().store(run_at(dst, count), ir.reinterpret(dst.dtype.with_lanes(count), value))


_MOVES: dict[str, Callable[..., Any]] = {
    "ldg": _load_words,
    "lds": _load_words,
    "stg": _store_words,
    "sts": _store_words,
}
BY_NAME = {
    f"{name}{32 * words}": functools.partial(move, words) for name, move in _MOVES.items() for words in (1, 2, 4, 8)
}


def ptx_commit_group() -> None:
    current().call("cp_async_commit")


def ptx_wait_group(num: int) -> None:
    current().call("cp_async_wait", num)
