"""Calling a compiled kernel: what the stand-in packages build on."""

from __future__ import annotations

import contextlib
import ctypes
import json
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from _tilescope import (
    devices,
    frames,
    imports,
    library,
    own_check,
    parent,
    placement,
    problems,
    publishing,
    repeats,
    tensors,
    timing,
)
from _tilescope.tensors import Allocation

__tracebackhide__ = True

_POINTER = ctypes.c_void_p
_MOST_BOUND_CALLS = 512
_SKIPPING = "from here on the script's kernel calls and checks are skipped, so ignore any results it prints"

_free_call = library.lib.tilescope_call_free
_free_call.argtypes = (_POINTER,)


class Param(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int | str, ...] | None  # None for a scalar
    is_output: bool


class _Slot(NamedTuple):
    """A parameter of the caller's, and its place among all of the module's."""

    param: Param
    position: int
    slot: int
    alignment: int
    is_written: bool


class _Call:
    """One set of shapes and scalars, checked against a kernel."""

    def __init__(self, kernel: int, names: Sequence[str], inputs: Sequence[Any]) -> None:
        self.handle = None
        given = {name: value for name, value in zip(names, inputs, strict=True) if tensors.is_tensor(value)}
        for name, tensor in given.items():
            tensors.check_form(name, tensor)
        self.use_torch = any(map(tensors.is_torch, given.values())) if given else "torch" in sys.modules
        self.gpu = tensors.gpu_of_all(given)
        if not given and placement.torch_has_gpu():
            self.gpu = sys.modules["torch"].cuda.current_device()
        described = [
            {**tensors.describe(value), "name": name} if name in given else value
            for name, value in zip(names, inputs, strict=True)
        ]
        bind = library.declare("call_bind", _POINTER, ctypes.c_char_p, ctypes.c_int)
        answer = bind(kernel, json.dumps(described).encode(), self.gpu)
        self.handle = answer["call"]
        self.addresses = _POINTER * answer["slots"]
        self.output_count = len(answer["outputs"])
        wanted = answer["outputs"] + (answer["scratch"] if self.gpu >= 0 else [])
        self.allocations = [Allocation(*fields) for fields in wanted]
        self.allocators = {each.slot: tensors.allocator(each, self.use_torch, self.gpu) for each in self.allocations}
        self.quick = self.offered_as_repeat = False
        self.last_inputs: list[int | None] | None = None  # their addresses

    def __del__(self, free: Callable[..., Any] = _free_call) -> None:
        free(self.handle)

    def stream(self) -> int:
        return sys.modules["torch"]._C._cuda_getCurrentRawStream(self.gpu) if self.gpu >= 0 else 0


def _scalar(param: Param, value: Any) -> int | str:
    """A float goes to the library as text."""
    try:
        if "float" in param.dtype:
            return repr(float(value))
        number = int(bool(value)) if param.dtype == "bool" else operator.index(value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        given = "a tensor" if tensors.is_tensor(value) else repr(value)
        raise library.error("type", f"'{param.name}' is a scalar of type {param.dtype}, not {given}") from None
    # The library checks the narrower types.
    if not (0 <= number < 1 << 64 if param.dtype == "uint64" else -(1 << 63) <= number < 1 << 63):
        raise library.error("type", f"{number} does not fit '{param.name}', which is of type {param.dtype}")
    return number


def _aligned_copies(given: dict[_Slot, Any]) -> dict[_Slot, Any]:
    """A view may start anywhere, and kernels count on their declared alignment."""
    copies: dict[_Slot, Any] = {}
    for slot, tensor in given.items():
        if tensors.address(tensor) % slot.alignment == 0 or 0 in tensor.shape or slot in copies:
            continue
        copies[slot] = tensors.aligned_copy(tensor)
        for other_slot, other in given.items():
            if tensors.is_same_view(tensor, other):
                copies[other_slot] = copies[slot]
            elif (slot.is_written or other_slot.is_written) and tensors.overlap(tensor, other):
                sharing = f"'{slot.param.name}' shares memory with '{other_slot.param.name}'"
                raise library.error("shape", f"{sharing}, so it must start at a multiple of {slot.alignment} bytes")
    return copies


def _end_if_gpu_is_lost(error: library.CompileError) -> None:
    """After a fault every CUDA call fails, and after a hang every one waits, even those of Python's own exit."""
    if error.diagnostic.kind not in ("gpu-fault", "gpu-hang"):
        return
    if parent.mode == "run":
        parent.flush_output()
        advice = "tilescope: `tilescope check` on this file looks for the cause on the simulator"
        print(error, advice, sep="\n", file=sys.__stderr__, flush=True)
    else:
        problems.report(error)
        parent.send("end")
    os._exit(1)


class CompiledKernel(publishing.Kernel):
    """Takes torch tensors, NumPy arrays and all that has DLPack. On a GPU they are used in place, on torch's stream."""

    def __init__(self, module_text: str) -> None:
        super().__init__(module_text)
        params = self.described["params"]
        self.name: str = self.described["name"]
        self._slots = [self._slot_of(position, fields) for position, fields in enumerate(params)]
        self.params = [slot.param for slot in self._slots]
        self._inputs = [slot for slot in self._slots if not slot.param.is_output]
        self._accumulates = any(fields["is_written"] and fields["is_read"] for fields in params)
        self._calls: dict[tuple[Any, ...], _Call] = {}
        self._repeats = repeats.Repeats()
        if parent.mode == "run":
            self.lower()
        elif not publishing.is_muted:
            self.publish()

    @staticmethod
    def _slot_of(position: int, fields: dict[str, Any]) -> _Slot:
        shape = None if fields["shape"] is None else tuple(fields["shape"])
        param = Param(fields["name"], fields["dtype"], shape, fields["is_output"])
        return _Slot(param, position, fields["slot"], fields["alignment"], fields["is_written"])

    def cuda_source(self) -> str:
        return self._answer("kernel_cuda")

    def ptx(self) -> str:
        return self._answer("kernel_ptx")

    def _answer(self, function: str) -> str:
        try:
            return library.declare(function, _POINTER)(self.handle)
        except library.CompileError as error:
            if self.index is not None:
                problems.note_kernel(error, self.index, fails_it=True)
            raise

    def __call__(self, *inputs: Any) -> Any:
        """Returns the outputs that it allocates: none, one, or a list."""
        return self.call(inputs)

    def call(self, inputs: tuple[Any, ...]) -> Any:
        if (outputs := self._repeats.call(inputs)) is not repeats.MISSED:
            return outputs
        try:
            return self._call(inputs)
        except library.CompileError as error:
            self._add_call_site(error)
            if self.index is not None:
                # Arguments that do not fit are the script's mistake, and say nothing against a kernel that has run.
                misuse = error.diagnostic.kind in ("type", "shape") and (self._calls or parent.mode == "trace")
                problems.note_kernel(error, self.index, fails_it=not misuse)
            _end_if_gpu_is_lost(error)
            raise

    def _add_call_site(self, error: library.CompileError) -> None:
        if error.diagnostic.span.line:
            error.add_note_at(frames.current_span(), f"'{self.name}' is called here")
        error.place_at(frames.current_span())

    def _call(self, inputs: Sequence[Any]) -> Any:
        if len(inputs) != len(self._inputs):
            names = ", ".join(slot.param.name for slot in self._inputs)
            count = f"{len(self._inputs)} arguments ({names})"
            raise library.error("type", f"'{self.name}' takes {count}, but the call has {len(inputs)}")
        examined = self._examine(inputs)
        if examined is None:
            return self._call_with_foreign(inputs)
        values, key, located = examined
        call = self._calls.get(key) or self._bind(key, values)
        addresses = call.addresses()
        for slot, address in located:
            addresses[slot] = address
        allocated = []
        for slot, allocate in call.allocators.items():
            allocated.append(tensor := allocate())
            addresses[slot] = tensor.data_ptr() if call.use_torch else tensors.address(tensor)
        if call.quick and repeats.launch_quickly(call.handle, addresses, call.stream()):
            if not call.offered_as_repeat:
                call.offered_as_repeat = True
                slots = {i: each.slot for i, each in enumerate(self._inputs) if each.param.shape is not None}
                self._repeats.learn(call, inputs, slots, len(addresses))
        else:
            self._launch(call, values, allocated, addresses)
        if call.output_count < 2:
            return allocated[0] if call.output_count else None
        return allocated[: call.output_count]

    def _call_with_foreign(self, inputs: Sequence[Any]) -> Any:
        """Waits for the kernel, since the arrays' library does not know of torch's stream."""
        values, foreign = list(inputs), None
        for position, slot in enumerate(self._inputs):
            if slot.param.shape is not None and tensors.is_foreign(tensors.unwrap(values[position])):
                foreign = values[position]
                values[position] = tensors.borrow(slot.param.name, foreign, slot.is_written)
        outputs = self._call(values)
        if (gpu := max(map(tensors.gpu_of, values))) >= 0:
            sys.modules["torch"].cuda.current_stream(gpu).synchronize()
        if isinstance(outputs, list):
            return [tensors.like(foreign, output) for output in outputs]
        return None if outputs is None else tensors.like(foreign, outputs)

    def _examine(self, inputs: Sequence[Any]) -> tuple[list[Any], tuple[Any, ...], list[tuple[int, int]]] | None:
        """The values, what tells this call from those of other shapes, and each tensor's slot and address.

        None if there is a foreign array.
        """
        torch_tensor = getattr(sys.modules.get("torch"), "Tensor", ())
        key: list[Any] = []
        values, located = [], []
        for slot, value in zip(self._inputs, inputs, strict=True):
            if not isinstance(value, torch_tensor):
                value = tensors.unwrap(value)
            if slot.param.shape is None:
                value = _scalar(slot.param, value)
                key.append(value)
            elif isinstance(value, torch_tensor):
                try:
                    key.append((value.dtype, value.shape, value.stride(), value.get_device()))
                    located.append((slot.slot, value.data_ptr()))
                except RuntimeError as error:
                    raise library.error("type", f"'{slot.param.name}' is not a dense tensor: {error}") from None
            elif tensors.is_tensor(value):
                key.append((value.dtype, value.shape, value.strides))
                located.append((slot.slot, value.ctypes.data))
            elif value is None:
                key.append(None)
            elif tensors.is_foreign(value):
                return None
            else:
                raise library.error("type", f"'{slot.param.name}' takes a tensor, not {type(value).__name__}")
            values.append(value)
        return values, tuple(key), located

    def _bind(self, key: tuple[Any, ...], values: list[Any]) -> _Call:
        if len(self._calls) >= _MOST_BOUND_CALLS:
            self._calls.clear()
            self._repeats = repeats.Repeats()
        call = self._calls[key] = _Call(self.handle, [slot.param.name for slot in self._inputs], values)
        return call

    def _tell_of_device(self) -> None:
        device = devices.device()
        if parent.mode == "run" and device.announce:
            parent.say_once(f"kernels run on {device.name}, as {self.described['arch']}")
        if os.environ.get(devices.VISIBLE_GPUS) != device.chosen_among and device.is_gpu:
            parent.say_once(f"the script sets {devices.VISIBLE_GPUS} too late; set it before compiling, or pass --gpu")

    def _launch(self, call: _Call, values: list[Any], allocated: list[Any], addresses: Any) -> None:
        inputs = [addresses[slot.slot] for slot in self._inputs]
        is_repeat, call.last_inputs = call.last_inputs == inputs and not self._accumulates, inputs
        if publishing.is_muted or (timing.sparing_repeats and is_repeat):
            own_check.results_are_real = own_check.results_are_real and not publishing.is_muted
            for tensor in allocated:
                tensors.clear(tensor)
            return
        self._tell_of_device()
        given = {slot: value for slot, value in zip(self._inputs, values, strict=True) if tensors.is_tensor(value)}
        if parent.mode != "trace":
            for slot, tensor in given.items():
                tensors.check_memory(slot.param.name, tensor, slot.is_written)
        copies = _aligned_copies(given)
        for slot, copy in copies.items():
            addresses[slot.slot] = tensors.address(copy)
        parent.flush_output()
        launch = library.declare("call_launch", _POINTER, _POINTER, _POINTER, ctypes.c_bool)
        outcome = launch(call.handle, addresses, call.stream(), own_check.results_are_real)
        call.quick = call.quick or outcome["quick"]
        timing.mirrored_microseconds += outcome["microseconds"]
        for slot, copy in copies.items():
            if slot.is_written:
                tensors.assign(given[slot], copy)
        if not outcome["executed"]:
            parent.say_once(_SKIPPING)
            for tensor in allocated:
                tensors.clear(tensor)
        if self.index is not None:
            by_slot = dict(zip([slot.slot for slot in self._inputs], values, strict=True))
            by_slot.update(zip(call.allocators, allocated, strict=True))
            written = {slot.position: by_slot[slot.slot] for slot in self._slots if slot.is_written}
            own_check.called(self.index, outcome["recorded_as"], written, outcome["executed"])


@contextlib.contextmanager
def on_stream(stream: Any) -> Iterator[None]:
    """Makes a stream, or its handle, the one that calls use. Without torch on a GPU each call waits anyway."""
    with contextlib.ExitStack() as stack:
        if placement.torch_has_gpu():
            cuda, handle = sys.modules["torch"].cuda, getattr(stream, "cuda_stream", stream)
            stack.enter_context(cuda.stream(cuda.ExternalStream(handle) if handle else cuda.default_stream()))
        yield


@ctypes.CFUNCTYPE(None)
def _end_after_hang() -> None:
    """The library calls this on a thread of its own, once it has reported a hang that no call waits for."""
    parent.flush_output()
    main = sys._current_frames().get(threading.main_thread().ident or 0)
    if main and (span := frames.current_span(main)).line:
        print(f"{span.prefix()}note: the script had got this far", file=sys.__stderr__, flush=True)
    os._exit(1)


library.lib.tilescope_on_hang(_end_after_hang)
for _folder in imports.site_folders():
    library.declare("add_site_packages", ctypes.c_char_p)(os.fsencode(_folder))
placement.install()
