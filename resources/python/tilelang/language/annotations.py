"""What a kernel tells the compiler, and what it tells its author."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from _tilescope import ir
from _tilescope.library import error

from .._tracer.functions import COMPILE_FLAGS, PASS_CONFIGS
from .._tracer.trace import current, launch, unsupported
from ..layout import Layout
from .kernel import WARP, WARP_GROUP
from .loops import index_to_coordinates
from .tiles import copy

__all__ = [
    "Assert", "annotate_compile_flags", "annotate_layout", "annotate_min_blocks_per_sm", "annotate_pass_configs",
    "annotate_safe_value", "assume", "block_attr", "device_assert", "func_attr", "print", "sblock_attr", "use_swizzle",
]  # fmt: skip

# Hints that change no result, and that this compiler has no use for.
IGNORED = [
    "annotate_consumer_reg_alloc", "annotate_l2_hit_ratio", "annotate_producer_reg_dealloc",
    "annotate_restrict_buffers", "block", "deallocate_tmem", "disable_warp_group_reg_alloc", "evaluate",
    "import_source", "no_set_max_nreg", "pdl_sync", "pdl_trigger", "reads", "sblock", "warpgroup_fence_operand",
    "writes",
]  # fmt: skip


def use_swizzle(panel_size: int, order: str = "row", enable: bool = True) -> None:
    if order not in ("row", "col", "column"):
        raise error("type", f"the order of a swizzle is 'row' or 'column', not {order!r}")
    if enable:
        current().annotate_kernel(swizzle_panel=panel_size, swizzle_order="row" if order == "row" else "column")


def annotate_min_blocks_per_sm(n: int) -> None:
    current().annotate_kernel(min_blocks=n)


def _refuse_encoded(buffer: ir.Buffer) -> None:
    if buffer.dtype.is_encoded and buffer.storage == "global":
        raise unsupported(f"a tensor of {buffer.dtype} cannot be annotated")


def annotate_layout(layout_map: Mapping[ir.Buffer, Any]) -> None:
    for buffer, layout in layout_map.items():
        _refuse_encoded(buffer)
        if buffer.storage != "tmem":  # whose placement the instructions fix
            (layout if isinstance(layout, Layout) else Layout(buffer.shape, layout)).annotate(buffer)


def annotate_safe_value(safe_value_map: Mapping[ir.Buffer, Any]) -> None:
    for buffer, value in safe_value_map.items():
        _refuse_encoded(buffer)
        current().send("annotate_safe_value", buffer, ir.operand(value))


def sblock_attr(attrs: Mapping[str, Any]) -> None:
    """The form that annotations take in TileLang's IR. The others are hints."""
    annotate_layout(attrs.get("layout_map", {}))
    annotate_safe_value(attrs.get("safe_value_map", {}))


block_attr = sblock_attr


def func_attr(attrs: Mapping[str, Any]) -> None:
    current().attrs.update(attrs)


def annotate_pass_configs(configs: Mapping[Any, Any]) -> None:
    func_attr({PASS_CONFIGS: {**current().attrs.get(PASS_CONFIGS, {}), **configs}})


def annotate_compile_flags(flags: Any) -> None:
    func_attr({COMPILE_FLAGS: flags})


def assume(cond: Any) -> None:
    if isinstance(cond, ir.Expr):
        current().call("assume", ir.cast("bool", cond))


def device_assert(condition: Any, msg: str = "", no_stack_info: bool = False) -> None:
    current().call("device_assert", ir.cast("bool", condition), message=msg or repr(condition))


Assert = device_assert


def _print_line(message: str, fields: str = "", *values: Any) -> None:
    block = launch()
    indices = [*block.block_index, *(block.thread_index(axis) for axis in range(3))]
    text = f"msg='{message.replace('%', '%%')}' BlockIdx=(%d, %d, %d), ThreadIdx=(%d, %d, %d){fields}\n"
    current().call("print", *indices, *values, format=text)


def _value_field(value: ir.Expr) -> str:
    return f"dtype={value.dtype} value={'%f' if value.dtype.is_float else '%d'}"


def _print_buffer(buffer: ir.Buffer, message: str, printer: Any) -> None:
    trace = current()
    if buffer.storage == "fragment":
        fragment, buffer = buffer, trace.allocate("printed", buffer.dtype, buffer.shape, "shared")
        copy(fragment, buffer)
    with trace.if_(printer), trace.loop(0, math.prod(buffer.shape)) as index:
        element = buffer[index_to_coordinates(index, buffer.shape)]
        _print_line(message, f": index=%d, {_value_field(element)}", index, element)


def print(obj: Any = None, msg: str = "", warp_group_id: int = 0, warp_id: int = 0) -> None:
    """Each thread prints a value or its own buffer; one thread prints a tile."""
    if isinstance(obj, ir.Buffer):
        printer = launch().linear_thread == warp_group_id * WARP_GROUP + warp_id * WARP
        _print_buffer(obj, msg or f"buffer<{obj.name}, {obj.dtype}>", obj.storage in ("local", "global") or printer)
    elif ir.is_number(obj):
        value = ir.typed(obj)
        _print_line(msg or f"expr<{value}>", f": {_value_field(value)}", value)
    else:
        _print_line(msg or str(obj))
