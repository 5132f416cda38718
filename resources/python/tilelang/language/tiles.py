"""Operations on whole tiles. Keywords that only steer TileLang's own compiler are accepted and have no effect."""

from __future__ import annotations

import enum
import functools
from typing import Any

from _tilescope import ir
from _tilescope.dtype import DType
from _tilescope.library import error

from .._tracer.trace import current, launch, place_of, unsupported
from .sync import barrier_of

__all__ = [
    "GemmWarpPolicy", "async_copy", "c2d_im2col", "clear", "copy", "cummax", "cumsum", "fill", "finalize_reducer",
    "gemm", "gemm_sp", "gemm_v1", "gemm_v2", "im2col", "reduce", "reduce_absmax", "reduce_abssum", "reduce_bitand",
    "reduce_bitor", "reduce_bitxor", "reduce_max", "reduce_min", "reduce_sum", "reducer_init", "reducer_update",
    "tcgen05_gemm", "tma_copy", "transpose", "wgmma_gemm",
]  # fmt: skip


def _copy(operation: str, src: Any, dst: Any, barrier: Any = None, **attributes: Any) -> None:
    attributes["whole"] = isinstance(src, ir.Buffer) and isinstance(dst, ir.Buffer)
    current().send("copy", operation, place_of(src), place_of(dst), barrier, attributes)


def copy(
    src: Any,
    dst: Any,
    coalesced_width: Any = None,
    disable_tma: bool = False,
    eviction_policy: Any = None,
    *,
    prefer_instruction: str | None = None,
    annotations: Any = None,
    loop_layout: Any = None,
) -> None:
    avoids_tma = disable_tma or (annotations or {}).get("disable_tma") or prefer_instruction not in (None, "tma")
    _copy("copy", src, dst, disable_tma=bool(avoids_tma))


def async_copy(
    src: Any, dst: Any, *, coalesced_width: Any = None, annotations: Any = None, loop_layout: Any = None
) -> None:
    _copy("async_copy", src, dst)
    current().call("cp_async_commit")


def tma_copy(
    src: Any,
    dst: Any,
    *,
    barrier: Any = None,
    cluster_mask: Any = None,
    leader_scope_threads: Any = None,
    eviction_policy: Any = None,
    annotations: Any = None,
) -> None:
    if cluster_mask is not None:
        raise unsupported("a copy cannot be multicast, because clusters of blocks are not supported")
    operands = (src, dst, None if barrier is None else barrier_of(barrier))
    if leader_scope_threads is None:
        return _copy("tma_copy", *operands)
    for first in range(0, launch().threads, leader_scope_threads):  # each group issues a copy of its own
        with current().role(first, first + leader_scope_threads):
            _copy("tma_copy", *operands)


def fill(buffer: Any, value: Any, annotations: Any = None) -> None:
    current().send("fill", place_of(buffer), ir.operand(value))


def clear(buffer: Any, annotations: Any = None) -> None:
    fill(buffer, 0)


def transpose(src: Any, dst: Any, annotations: Any = None) -> None:
    current().send("transpose", place_of(src), place_of(dst))


def im2col(
    img: ir.Buffer,
    col: ir.Buffer,
    nhw_step: Any,
    c_step: Any,
    kernel: int,
    stride: int,
    dilation: int,
    pad: int,
    eviction_policy: Any = None,
    annotations: Any = None,
) -> None:
    """Fills `col` with one tile of the matrix whose rows are the patches of an NHWC image."""
    if len(img.shape) != 4 or len(col.shape) != 2:
        raise error("shape", f"im2col takes an NHWC image and a matrix, not shapes {img.shape} and {col.shape}")
    trace = current()
    _, height, width, channels = img.shape
    rows, columns = ((size + 2 * pad - dilation * (kernel - 1) - 1) // stride + 1 for size in (height, width))
    trace.send("require_guards")  # the padding
    with trace.parallel(col.shape) as (i, j):
        pixel = trace.let("pixel", nhw_step * col.shape[0] + i)
        tap = trace.let("tap", c_step * col.shape[1] + j)
        y = pixel // columns % rows * stride + tap // (kernel * channels) * dilation - pad
        x = pixel % columns * stride + tap // channels % kernel * dilation - pad
        col[i, j] = img[pixel // (rows * columns), y, x, tap % channels]


c2d_im2col = im2col


class GemmWarpPolicy(enum.IntEnum):
    Square = 0
    FullRow = 1
    FullCol = 2


def gemm(
    A: Any,
    B: Any,
    C: Any,
    transpose_A: bool = False,
    transpose_B: bool = False,
    policy: GemmWarpPolicy = GemmWarpPolicy.Square,
    clear_accum: Any = False,
    k_pack: int = 1,
    wg_wait: int = 0,
    mbar: Any = None,
    annotations: Any = None,
) -> None:
    """With `wg_wait` at -1 it does not wait for the product; above 0, that many may stay pending."""
    trace = current()
    trace.call(
        "gemm",
        *(place_of(matrix) for matrix in (A, B, C)),
        ir.cast("bool", clear_accum),
        *([] if mbar is None else [barrier_of(mbar)]),
        transpose_a=bool(transpose_A),
        transpose_b=bool(transpose_B),
        policy=(None, "full_row", "full_col")[GemmWarpPolicy(policy)],
        asynchronous=wg_wait != 0,
    )
    if wg_wait > 0:
        trace.call("wgmma_wait", wg_wait)


gemm_v1 = gemm_v2 = gemm
wgmma_gemm = functools.partial(gemm, wg_wait=-1)


def gemm_sp(
    A_sparse: ir.Buffer,
    E: ir.Buffer,
    B: Any,
    C: Any,
    transpose_A: bool = False,
    transpose_E: bool = False,
    *args: Any,
    **kwargs: Any,
) -> None:
    """Spreads A out by its metadata, four bits for each group of elements, and multiplies it as a dense matrix."""
    if not all(isinstance(operand, ir.Buffer) and len(operand.shape) == 2 for operand in (A_sparse, E)):
        raise unsupported("the sparse operand and its metadata must be whole matrices")
    trace = current()
    rows, kept = A_sparse.shape[:: -1 if transpose_A else 1]
    group = sparse_group(A_sparse.dtype)
    dense = trace.allocate(f"{A_sparse.name}_dense", A_sparse.dtype, (rows, 2 * kept), "shared")
    with trace.parallel(dense.shape) as (i, k):
        word, field = k // group // (E.dtype.bits // 4), k // group % (E.dtype.bits // 4)
        places = trace.let("places", E[(word, i) if transpose_E else (i, word)].astype("int32") >> field * 4)
        value = A_sparse.dtype(0)
        for slot in range(group // 2):
            column = k // group * (group // 2) + slot
            here = (places >> 2 * slot) & 3 == k % group * (4 // group)
            value = ir.apply("select", here, A_sparse[(column, i) if transpose_A else (i, column)], value)
        dense[i, k] = value
    gemm(dense, B, C, False, *args, **kwargs)


def sparse_group(dtype: Any) -> int:
    """Half of each run of this many elements is kept."""
    return 2 if DType(dtype).bits == 32 else 4


def tcgen05_gemm(*args: Any, mbar: Any, use_2cta: bool = False, **kwargs: Any) -> None:
    if use_2cta:
        raise unsupported("a gemm cannot span two blocks, because clusters of blocks are not supported")
    wgmma_gemm(*args, mbar=mbar, **kwargs)


def reduce(
    buffer: Any,
    out: Any,
    reduce_type: str,
    dim: int,
    clear: bool,
    batch: int = 1,
    nan_propagate: bool = False,
    annotations: Any = None,
) -> None:
    if (nan_propagate or (annotations or {}).get("nan_propagate")) and buffer.dtype.is_float:
        return _reduce_keeping_nan(buffer, out, reduce_type, dim, clear)
    attributes = {"kind": reduce_type, "dim": dim, "accumulate": not clear}
    current().send("reduce", place_of(buffer), place_of(out), attributes)


def _reduce_keeping_nan(buffer: ir.Buffer, out: ir.Buffer, kind: str, dim: int, clear: bool) -> None:
    if not all(isinstance(each, ir.Buffer) and each.storage != "local" for each in (buffer, out)):
        raise unsupported("nan_propagate needs whole fragments or shared buffers")
    trace = current()

    def find_nan(values: ir.Buffer, wanted: bool) -> ir.Buffer:
        flags = trace.allocate(f"{values.name}_is_nan", "int32", values.shape, "fragment")
        with trace.parallel(values.shape) as index:
            flags[index] = ir.apply("isnan", values[index]) if wanted else 0
        return flags

    found = find_nan(out, not clear)
    reduce(find_nan(buffer, True), found, "max", dim, clear=False)
    reduce(buffer, out, kind, dim, clear)
    with trace.parallel(out.shape) as index:
        out[index] = ir.apply("select", found[index], out.dtype(float("nan")), out[index])


def _reduction(kind: str) -> Any:
    def reduce_kind(buffer: Any, out: Any, dim: int = -1, clear: bool = True, batch: int = 1, **options: Any) -> None:
        reduce(buffer, out, kind, dim, clear, batch, **options)

    reduce_kind.__qualname__ = f"reduce_{kind}"
    return reduce_kind


reduce_sum, reduce_max, reduce_min = map(_reduction, ("sum", "max", "min"))
reduce_abssum, reduce_absmax = map(_reduction, ("abssum", "absmax"))
reduce_bitand, reduce_bitor, reduce_bitxor = map(_reduction, ("bitand", "bitor", "bitxor"))


def _scan(kind: str, src: Any, dst: Any = None, dim: int = 0, reverse: bool = False, annotations: Any = None) -> None:
    attributes = {"kind": kind, "dim": dim, "reverse": bool(reverse)}
    current().send("scan", place_of(src), place_of(src if dst is None else dst), attributes)


cumsum = functools.partial(_scan, "sum")
cummax = functools.partial(_scan, "max")


def _kind_of_reducer(reducer: Any) -> str:
    kind = current().state.get(f"reducer {getattr(reducer, 'handle', None)}")
    if kind is None:
        raise error("type", f"{reducer!r} was not made by T.alloc_reducer")
    return kind


def reducer_init(reducer: ir.Buffer, init: Any = None) -> None:
    if init is None:
        current().send("start_reducer", reducer, _kind_of_reducer(reducer))
    else:
        fill(reducer, init)


def reducer_update(target: ir.Expr, value: Any) -> None:
    kind = _kind_of_reducer(target.buffer)
    current().store(target, ir.apply("add" if kind == "sum" else kind, target, ir.cast(target.dtype, value)))


def finalize_reducer(reducer: ir.Buffer, dst: Any = None, batch: int = 1, annotations: Any = None) -> None:
    _kind_of_reducer(reducer)
    current().send("finalize_reducer", reducer)
    if dst is not None:
        copy(reducer, dst)
