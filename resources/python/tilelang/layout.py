"""Layouts as functions of indices. The library fits them to its own layout type."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from _tilescope import ir

from ._tracer.trace import current, folded, unsupported


def _indices(rank: int) -> list[ir.Expr]:
    return [ir.variable(f"i{dim}") for dim in range(rank)]


def _extents(shape: Sequence[Any], function: Callable[..., Any]) -> list[int]:
    indices = _indices(len(shape))
    extents = ir.request("output_shape", shape, indices, ir.as_list(function(*indices)))
    if extents is None:
        raise unsupported("a layout must give indices that are not negative, and depend on its arguments alone")
    return extents


class Layout:
    """Puts the element at some indices at `forward_fn(*indices)`, an index into a row-major array."""

    def __init__(self, shape: Sequence[Any], forward_fn: Callable[..., Any]) -> None:
        self._shape = list(shape)
        self._forward = forward_fn

    def get_input_shape(self) -> list[Any]:
        return self._shape

    def get_output_shape(self) -> list[int]:
        return _extents(self._shape, self._forward)

    def map_forward_index(self, indices: Any) -> list[Any]:
        place = ir.as_list(self._forward(*ir.as_list(indices)))
        return [folded(index) if isinstance(index, ir.Expr) else index for index in place]

    def __call__(self, *indices: Any) -> list[Any]:
        return self.map_forward_index(indices)

    def expand(self, leading_shape: Any) -> Layout:
        leading = ir.as_list(leading_shape)
        count = len(leading)
        return Layout(leading + self._shape, lambda *index: [*index[:count], *self(*index[count:])])

    def repeat(self, dim: int, factor: int) -> Layout:
        extent = self._shape[dim]
        shape = list(self._shape)
        shape[dim] *= factor

        def forward(*index: Any) -> list[Any]:
            within = list(index)
            within[dim] %= extent
            return [index[dim] // extent, *self(*within)]

        return Layout(shape, forward)

    def annotate(self, buffer: ir.Buffer) -> None:
        indices = _indices(len(self._shape))
        current().send("annotate_placement", buffer, indices, [ir.operand(index) for index in self(*indices)])


class _Swizzled(Layout):
    """The layout that TMA writes. With no width, the widest swizzle that suits the buffer and its uses."""

    def __init__(self, buffer: Any, width: int | None = None) -> None:
        super().__init__(buffer.shape, self._place)
        self._element_bytes = buffer.dtype.bytes
        self._width = width

    def _place(self, *index: Any) -> list[Any]:
        width = self._width or math.gcd(self._shape[-1] * self._element_bytes, 128)
        return [*index[:-2], *swizzled_place(index[-2], index[-1], self._element_bytes, width)]

    def annotate(self, buffer: ir.Buffer) -> None:
        current().send("annotate_swizzle", buffer, self._width)


def swizzled_place(row: Any, column: Any, element_bytes: int, width: int) -> list[Any]:
    """The column block, the row and the column within the block, whose 16-byte chunks are XORed with the row."""
    per_chunk, chunks = 16 // element_bytes, max(width // 16, 1)
    chunk = (column // per_chunk % chunks) ^ (row % 8 // (8 // chunks))
    return [column // (per_chunk * chunks), row, chunk * per_chunk + column % per_chunk]


class Fragment(Layout):
    """Gives each element a thread and a register. With `replicate`, the thread also depends on a replica number."""

    def __init__(
        self,
        shape: Sequence[Any],
        forward_fn: Callable[..., Any] | None = None,
        forward_thread_fn: Callable[..., Any] | None = None,
        replicate: int = 1,
        forward_index_fn: Callable[..., Any] | None = None,
    ) -> None:
        def both(*index: Any, replica: Any = 0) -> tuple[Any, list[Any]]:
            arguments = (*index, replica) if replicate > 1 else index
            if forward_fn:
                thread, register = forward_fn(*arguments)
                return thread, ir.as_list(register)
            assert forward_thread_fn, "a Fragment needs forward_fn or forward_thread_fn"
            return forward_thread_fn(*arguments), ir.as_list(forward_index_fn(*index)) if forward_index_fn else []

        super().__init__(shape, lambda *index: both(*index)[1])
        self._both = both
        self._replicas = replicate

    def map_forward_thread(self, indices: Any) -> list[Any]:
        return [self._both(*ir.as_list(indices))[0]]

    def get_thread_size(self) -> int:
        return _extents([*self._shape, self._replicas], lambda *index: self._both(*index[:-1], replica=index[-1])[0])[0]

    def _derived(self, shape: list[Any], replicas: int, forward: Callable[..., Any]) -> Fragment:
        """`forward` takes the index and the replica number."""
        if replicas > 1:
            return Fragment(shape, lambda *index: forward(index[:-1], index[-1]), replicate=replicas)
        return Fragment(shape, lambda *index: forward(index, 0))

    def repeat(  # type: ignore[override]
        self, repeats: Sequence[int], repeat_on_thread: bool = False, lower_dim_first: bool = True
    ) -> Fragment:
        threads, registers = self.get_thread_size(), math.prod(self.get_output_shape())

        def forward(index: Sequence[Any], replica: Any) -> tuple[Any, list[Any]]:
            copy: Any = 0
            for dim in range(len(index))[:: 1 if lower_dim_first else -1]:
                copy = copy * repeats[dim] + index[dim] // self._shape[dim]
            thread, register = self._both(*(i % n for i, n in zip(index, self._shape, strict=True)), replica=replica)
            if repeat_on_thread:
                return thread + copy * threads, register
            return thread, [register[0] + copy * registers] if register else []

        shape = [extent * count for extent, count in zip(self._shape, repeats, strict=True)]
        return self._derived(shape, self._replicas, forward)

    def replicate(self, replicate: int) -> Fragment:
        threads = self.get_thread_size()

        def forward(index: Sequence[Any], replica: Any) -> tuple[Any, list[Any]]:
            thread, register = self._both(*index, replica=replica % self._replicas)
            return thread + replica // self._replicas * threads, register

        return self._derived(self._shape, self._replicas * replicate, forward)

    def fitted(self) -> ir.Handle | None:
        """Nothing if the library's layouts cannot express this one. Inference then places the elements."""
        indices, replica = _indices(len(self._shape)), ir.variable("replica")
        thread, register = self._both(*indices, replica=replica)
        fields = ir.request("fit_fragment", self._shape, indices, thread, register, replica, self._replicas)
        return fields and ir.Handle(fields["handle"])

    def annotate(self, buffer: ir.Buffer) -> None:
        if fitted := self.fitted():
            current().send("annotate_fragment", buffer, fitted)


def make_swizzled_layout(buffer: Any, *args: Any, **hints: Any) -> Layout:
    """The hints say how a gemm reads the buffer, which the compiler sees for itself."""
    return _Swizzled(buffer)


make_wgmma_swizzled_layout = make_tcgen05mma_swizzled_layout = make_volta_swizzled_layout = make_swizzled_layout


def make_full_bank_swizzled_layout(buffer: Any) -> Layout:
    return _Swizzled(buffer, 128)


def make_half_bank_swizzled_layout(buffer: Any) -> Layout:
    return _Swizzled(buffer, 64)


def make_quarter_bank_swizzled_layout(buffer: Any) -> Layout:
    return _Swizzled(buffer, 32)


def make_linear_layout(buffer: Any) -> Layout:
    return Layout(buffer.shape, lambda *index: index)


def make_gemm_fragment_8x8() -> Fragment:
    return Fragment([8, 8], lambda row, column: (row * 4 + column // 2, column % 2))


def make_gemm_fragment_8x8_transposed() -> Fragment:
    return Fragment([8, 8], lambda row, column: (column * 4 + row // 2, row % 2))


def make_fully_replicated_layout_fragment(buffer: Any, threads: int) -> Fragment:
    return Fragment(buffer.shape, forward_thread_fn=lambda *index: index[-1] if threads > 1 else 0, replicate=threads)
