"""Helpers for kernels that drive mma.sync themselves. `_missing` maps TileLang's modules for them here."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from _tilescope import ir
from _tilescope.dtype import DType

from ._tracer.trace import corner_of, current, launch, unsupported
from .language.dtypes import BY_NAME
from .language.kernel import WARP
from .language.memory import run_at
from .language.tiles import sparse_group
from .layout import Layout, make_linear_layout, make_swizzled_layout, swizzled_place

__all__ = [
    "TensorCoreIntrinEmitter",
    "get_mma_micro_size",
    "get_swizzle_layout",
    "make_mma_swizzle_layout",
    "mma_store_index_map",
]

_SIDE = 16  # of the tile that one step of the emitter covers: two instructions of 16 x 8


def get_swizzle_layout(row_idx: Any, col_idx: Any, row_size: int, dtype: Any, swizzle_bytes: Any = None) -> list[Any]:
    size = DType(dtype).bytes
    return swizzled_place(row_idx, col_idx, size, swizzle_bytes or min(128, row_size * size))


def get_swizzle_layout_in_row(row_idx: Any, col_idx: Any, row_size: int, dtype: Any, swizzle_bytes: Any = None) -> Any:
    """The earlier form, which gives a row and a column."""
    block, row, column = get_swizzle_layout(row_idx, col_idx, row_size, dtype, swizzle_bytes)
    return row, block * min(row_size, (swizzle_bytes or 128) // DType(dtype).bytes) + column


def make_mma_swizzle_layout(shared_buf: ir.Buffer, is_smooth: bool = False) -> Layout:
    plain = is_smooth or len(shared_buf.shape) < 2 or shared_buf.shape[-1] * shared_buf.dtype.bytes % 64
    return make_linear_layout(shared_buf) if plain else make_swizzled_layout(shared_buf)


def get_mma_micro_size(dtype: Any) -> tuple[int, int, int]:
    return _SIDE, _SIDE, 256 // DType(dtype).bits


def get_e_factor(a_dtype: Any, meta_dtype: Any) -> int:
    """The elements of a sparse matrix that one element of its metadata describes."""
    return DType(meta_dtype).bits // 4 * sparse_group(a_dtype)


GROUP_CONFIG = {dtype: (sparse_group(dtype) // 2, sparse_group(dtype)) for dtype in BY_NAME.values()}


def mma_store_index_map(thread_id: Any, local_id: Any) -> tuple[Any, Any]:
    """The row and column of a lane's accumulator."""
    return local_id // 2 % 2 * 8 + thread_id // 4, local_id // 4 * 8 + thread_id % 4 * 2 + local_id % 2


@dataclasses.dataclass
class TensorCoreIntrinEmitter:
    """Each warp holds `warp_row_tiles` by `warp_col_tiles` of the product, in local buffers."""

    a_dtype: Any = "float16"
    b_dtype: Any = "float16"
    accum_dtype: Any = "float16"
    a_transposed: bool = False
    b_transposed: bool = False
    block_row_warps: int = 2
    block_col_warps: int = 2
    warp_row_tiles: int = _SIDE
    warp_col_tiles: int = _SIDE
    chunk: int = _SIDE
    reduce_k: int = 1
    num_elems_per_byte: int = 1
    is_m_first: bool | None = False
    thread_var: Any = None

    WARP_SIZE = WARP
    M_DIM = micro_size_x = micro_size_y = _SIDE
    local_size_out = _SIDE * _SIDE // WARP

    def __post_init__(self) -> None:
        bits = DType(self.a_dtype).bits
        if bits not in (8, 16, 32) or self.warp_row_tiles % _SIDE or self.warp_col_tiles % _SIDE:
            raise unsupported("the emitter needs operands of 8, 16 or 32 bits, and warp tiles that 16 divides")
        self._per_register = 32 // bits
        self.micro_size_k = 8 * self._per_register
        self.local_size_a = self.local_size_b = 4 * self._per_register
        self.warp_rows, self.warp_cols = self.warp_row_tiles // _SIDE, self.warp_col_tiles // _SIDE
        self.threads = WARP * self.block_row_warps * self.block_col_warps * self.reduce_k

    def extract_thread_binding(self, thread_id: Any = None) -> tuple[Any, Any, Any]:
        """The lane, and the warp's column and row."""
        if thread_id is None:
            thread_id = launch().thread_index(0) if self.thread_var is None else self.thread_var
        warp, rows, columns = thread_id // WARP, self.block_row_warps, self.block_col_warps
        if self.is_m_first:
            return thread_id % WARP, warp % columns, warp // columns % rows
        return thread_id % WARP, warp // rows % columns, warp % rows

    def _load(
        self,
        registers: ir.Buffer,
        tile: Any,
        first: Any,
        k: Any,
        count: int,
        k_major: bool,
        halves: Callable[[Any], Any],
    ) -> None:
        """Loads `count` operands of 16 rows or columns from `first` on.

        `halves` gives, for each of an operand's four registers, which half of the 16 and which half of K it holds.
        """
        trace = current()
        buffer, corner = corner_of(tile)
        lane = trace.let("lane", self.extract_thread_binding()[0])
        per_register = self._per_register

        def element(outer: Any, inner: Any) -> ir.Expr:
            row, column = (first + outer, k + inner) if k_major else (k + inner, first + outer)
            return buffer[[*corner[:-2], corner[-2] + row, corner[-1] + column]]

        with trace.loop(0, count, kind="unrolled") as step:
            start = step * self.local_size_a
            if buffer.storage == "shared" and (k_major or per_register == 2):
                outer, inner = halves(lane // 8)
                down = (lane % 8, 0) if k_major else (0, lane % 8)
                row = element(step * _SIDE + outer * 8 + down[0], inner * 4 * per_register + down[1])
                held = run_at(registers[start], self.local_size_a)
                trace.call("ldmatrix", run_at(row, 4 * per_register), held, transposed=not k_major)
                return
            with trace.loop(0, self.local_size_a, kind="unrolled") as held:
                outer, inner = halves(held // per_register)
                along_k = (inner * 4 + lane % 4) * per_register + held % per_register
                registers[start + held] = element(step * _SIDE + outer * 8 + lane // 4, along_k)

    def ldmatrix_a(self, A_local_buf: ir.Buffer, A_shared_buf: Any, ki: Any, rk: Any = 0) -> None:
        first, k = self.extract_thread_binding()[2] * self.warp_row_tiles, rk * self.chunk + ki * self.micro_size_k
        self._load(
            A_local_buf, A_shared_buf, first, k, self.warp_rows, not self.a_transposed, lambda r: (r % 2, r // 2)
        )

    def ldmatrix_b(self, B_local_buf: ir.Buffer, B_shared_buf: Any, ki: Any, rk: Any = 0) -> None:
        first, k = self.extract_thread_binding()[1] * self.warp_col_tiles, rk * self.chunk + ki * self.micro_size_k
        self._load(B_local_buf, B_shared_buf, first, k, self.warp_cols, self.b_transposed, lambda r: (r // 2, r % 2))

    def mma(self, A_local_buf: ir.Buffer, B_local_buf: ir.Buffer, C_local_buf: ir.Buffer, k_inner: Any = 0) -> None:
        if {A_local_buf.storage, B_local_buf.storage, C_local_buf.storage} != {"local"}:
            raise unsupported("the emitter works on local buffers; T.gemm takes fragments")
        trace = current()
        a_size, b_size, c_size = self.local_size_a, self.local_size_b // 2, self.local_size_out // 2
        with (
            trace.loop(0, self.warp_rows, kind="unrolled") as i,
            trace.loop(0, 2 * self.warp_cols, kind="unrolled") as j,
        ):
            a, b = run_at(A_local_buf[i * a_size], a_size), run_at(B_local_buf[j * b_size], b_size)
            total = run_at(C_local_buf[(i * 2 * self.warp_cols + j) * c_size], c_size)
            trace.call("mma", a, b, total, m=_SIDE, n=_SIDE // 2, k=self.micro_size_k)

    def stmatrix(self, C_local_buf: ir.Buffer, C_buf: ir.Buffer, pid_m: Any = None, pid_n: Any = None) -> None:
        """Stores to a matrix, or to an array of 16 x 16 tiles."""
        trace = current()
        lane, warp_column, warp_row = self.extract_thread_binding()
        if pid_m is not None:
            warp_row, warp_column = pid_m * self.block_row_warps + warp_row, pid_n * self.block_col_warps + warp_column
        with (
            trace.loop(0, self.warp_rows, kind="unrolled") as i,
            trace.loop(0, self.warp_cols, kind="unrolled") as j,
            trace.loop(0, self.local_size_out, 2, kind="unrolled") as pair,
            trace.loop(0, 2, kind="vectorized") as side,
        ):
            row, column = mma_store_index_map(lane, pair)
            down, across = warp_row * self.warp_rows + i, warp_column * self.warp_cols + j
            tiled = len(C_buf.shape) == 4
            place = (
                [down, across, row, column + side] if tiled else [down * _SIDE + row, across * _SIDE + column + side]
            )
            C_buf[place] = C_local_buf[(i * self.warp_cols + j) * self.local_size_out + pair + side]
