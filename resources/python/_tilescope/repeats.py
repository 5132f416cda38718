"""The short way for a call whose like has already run on the GPU. Every line here counts in each call's time."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from _tilescope import library, tensors

launch_quickly = library.lib.tilescope_call_launch_quickly
launch_quickly.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
launch_quickly.restype = ctypes.c_bool

MISSED = object()


class _Repeat(NamedTuple):
    call: Any  # keeps the handle alive
    handle: int
    gpu: int
    allocators: list[Callable[[], Any]]
    output_count: int  # the other allocations are scratch
    order: list[int]  # positions among the inputs and then the allocations, by slot
    pack: Callable[..., bytes]  # their addresses, with null in the other slots


def _allocator(torch: Any, wanted: tensors.Allocation, call: Any) -> Callable[[], Any]:
    """torch.compile's own way to allocate, which saves parsing the arguments but knows only the current GPU."""
    on_current_gpu, current_gpu = torch._C._dynamo.guards._empty_strided_cuda, torch._C._cuda_getDevice
    shape, strides, dtype = tuple(wanted.shape), tuple(wanted.strides), getattr(torch, wanted.dtype)
    gpu, on_any_gpu = call.gpu, call.allocators[wanted.slot]
    return lambda: on_current_gpu(shape, strides, dtype) if current_gpu() == gpu else on_any_gpu()


class Repeats:
    """Of one kernel, with torch tensors, integers and floats."""

    def __init__(self) -> None:
        self._known: dict[Hashable, _Repeat] = {}
        self._tensor: Any = ()
        self._stream: Any = None

    def _form_of(self, inputs: Sequence[Any]) -> Hashable:
        tensor = self._tensor
        form: tuple[Hashable, ...] = ()
        for x in inputs:
            if isinstance(x, tensor):
                form += x.dtype, x.shape, x.stride(), x.get_device()
            else:
                form += (x if x is None or type(x) is int else float.hex(x),)  # tells 0.0 from -0.0, and from 0
        return form

    def learn(self, call: Any, inputs: Sequence[Any], slots: Mapping[int, int], slot_count: int) -> None:
        """`call` is runtime's, and `slots` has the slot of each input that is for a tensor parameter."""
        given = {position: slot for position, slot in slots.items() if inputs[position] is not None}
        others = [value for position, value in enumerate(inputs) if position not in given]
        if not all(tensors.is_torch(inputs[position]) for position in given) or call.gpu < 0:
            return
        if not all(value is None or type(value) in (int, float) for value in others):
            return
        torch = sys.modules["torch"]
        self._tensor, self._stream = torch.Tensor, torch._C._cuda_getCurrentRawStream
        positions = {slot: position for position, slot in [*given.items(), *enumerate(call.allocators, len(inputs))]}
        layout = struct.Struct("".join("Q" if slot in positions else "8x" for slot in range(slot_count)))
        order = [positions[slot] for slot in sorted(positions)]
        allocators = [_allocator(torch, wanted, call) for wanted in call.allocations]
        repeat = _Repeat(call, call.handle, call.gpu, allocators, call.output_count, order, layout.pack)
        self._known[self._form_of(inputs)] = repeat

    def call(self, inputs: tuple[Any, ...]) -> Any:
        """The outputs; or MISSED, with nothing done."""
        if not self._known:
            return MISSED
        try:
            _, handle, gpu, allocators, output_count, order, pack = self._known[self._form_of(inputs)]
            values = inputs
            for allocate in allocators:
                values += (allocate(),)
            addresses = pack(*[values[position].data_ptr() for position in order])
        except (KeyError, TypeError, RuntimeError):
            return MISSED
        if not launch_quickly(handle, addresses, self._stream(gpu)):
            return MISSED
        if output_count < 2:
            return values[len(inputs)] if output_count else None
        return list(values[len(inputs) :][:output_count])
