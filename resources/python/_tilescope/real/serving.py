"""Compiles the wanted kernel with TileLang, tells the parent of each pass, and then runs the parent's calls."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import importlib
import os
import re
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from _tilescope import library, parent, placement
from _tilescope.dtype import DType

_OUTPUTS = "tilelang_out_idx"
_TO_MACHINE_CODE = "tilelang_callback_cuda_compile"
_Enqueue = ctypes.CFUNCTYPE(None)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip()}"


def _end(kind: str, **fields: Any) -> NoReturn:
    """Neither the script nor TileLang gets to handle anything more."""
    parent.send(kind, **fields)
    os._exit(0)


def _name_of(info: Any) -> str:
    """Passes written in Python all have one name, so those are named as the line that calls them names them."""
    if info.name != "pass_fn":
        return info.name
    calls = (re.search(r"(\w+)\(.*\)\(\w*mod\)", place.line or "") for place in reversed(traceback.extract_stack()))
    return next((call[1] for call in calls if call), info.name)


class _Passes:
    """A pass instrument for the outermost passes. Those of the host code come after the CUDA, and are left out."""

    def __init__(self) -> None:
        self.is_done = False
        self._depth = 0
        self._latest: Any = None
        self._text = ""
        self._start = 0.0

    def _new_text(self, module: Any) -> str:
        """Empty if it is as it was."""
        before = self._text
        if self._latest is None or not module.same_as(self._latest):
            self._latest, self._text = module, module.script()
        return "" if self._text == before else self._text

    def _counts(self, info: Any) -> bool:
        return self._depth == 0 and not self.is_done and not info.name.endswith(".Filter")

    def run_before_pass(self, module: Any, info: Any) -> None:
        if self._counts(info):
            name = "(between passes)" if self._text else "source"
            if text := self._new_text(module):
                parent.send("pass", name=name, text=text, ms=0)
            parent.send("entering", name=_name_of(info))
            self._start = time.perf_counter()
        self._depth += 1

    def run_after_pass(self, module: Any, info: Any) -> None:
        self._depth -= 1
        if self._counts(info):
            milliseconds = (time.perf_counter() - self._start) * 1e3
            parent.send("pass", name=_name_of(info), text=self._new_text(module), ms=milliseconds)


def _compile(func: Any, options: dict[str, Any]) -> Any:
    tilelang: Any = sys.modules["tilelang"]
    instrumentation: Any = importlib.import_module("tilelang.instrumentation")
    passes = _Passes()

    @tilelang.tvm.ir.instrument.pass_instrument
    class Instrument:
        run_before_pass = staticmethod(passes.run_before_pass)
        run_after_pass = staticmethod(passes.run_after_pass)

    class Tool(instrumentation.PassInstrumentationTool):
        create_pass_instrument = Instrument

        def run_codegen(self, event: Any, next_call: Callable[[], Any]) -> Any:
            passes.is_done = True
            return next_call()

    to_machine_code = tilelang.tvm.ffi.get_global_func(_TO_MACHINE_CODE)

    def show_cuda(code: str, *rest: Any) -> Any:
        parent.send("cuda", text=str(code))
        if not placement.torch_has_gpu():
            _end("no-gpu")  # nvcc need not be installed where nothing can run
        return to_machine_code(code, *rest)

    tilelang.tvm.ffi.register_global_func(_TO_MACHINE_CODE, show_cuda, override=True)
    instrumentation.register_pass_instrumentation_tool("tilescope", Tool)
    # Outputs are passed in like any other tensor, so that they can be filled with poison first.
    return tilelang.compile(func.without_attr(_OUTPUTS), **options)


class _Call:
    """The parent's tensors, which alias one another on the GPU as they do in its memory."""

    def __init__(self, kernel: Any, request: dict[str, Any], on_gpu: bool) -> None:
        self._kernel = kernel
        memories = zip(request.get("memories", []), request["sizes"], strict=True)
        self._host = [_bytes_at(address, size) for address, size in memories]
        self._device = [memory.cuda() for memory in self._host] if on_gpu else self._host
        described = zip(request["arguments"], kernel.params, strict=True)
        self._arguments = [self._tensor(x, param) if isinstance(x, dict) else _scalar(x) for x, param in described]

    def _tensor(self, described: dict[str, Any], param: Any) -> Any:
        if described["memory"] < 0:
            return None
        memory = self._device[described["memory"]][described["offset"] :]
        memory = memory[: len(memory) - len(memory) % DType(described["dtype"]).bytes]  # an alias may reach further
        if "torch" not in sys.modules:
            flat = memory.view(described["dtype"])
            strides = [stride * flat.itemsize for stride in described["strides"]]
            return type(flat)(described["shape"], flat.dtype, flat, 0, strides)
        # TileLang's type, since the IR holds those of less than a byte, and vectors, in another.
        flat = memory.view(param.torch_dtype())
        return flat.as_strided(described["shape"], described["strides"])

    def enqueue(self) -> None:
        self._kernel(*self._arguments)

    def download(self, written: list[int]) -> None:
        for index in written:
            self._host[index][...] = self._device[index]


def _scalar(value: int | str) -> int | float:
    return float(value) if isinstance(value, str) else value


def _bytes_at(address: int, size: int) -> Any:
    import numpy

    memory = numpy.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))
    return sys.modules["torch"].from_numpy(memory) if "torch" in sys.modules else memory


def _time(call: _Call, stream: int) -> Any:
    failures: list[Exception] = []

    def enqueue() -> None:
        try:
            call.enqueue()
        except Exception as error:  # it cannot pass through the library
            failures.append(error)

    try:
        return library.declare("time_calls", ctypes.c_void_p, _Enqueue)(stream, _Enqueue(enqueue))
    finally:
        if failures:
            raise failures[0]


def _run_calls(kernel: Any, on_gpu: bool) -> NoReturn:
    torch: Any = sys.modules.get("torch")
    stream = torch.cuda.Stream() if on_gpu else None
    with torch.cuda.stream(stream) if stream else contextlib.nullcontext():
        while True:
            request = parent.receive()
            call = _Call(kernel, request, on_gpu)
            if stream and request["timed"]:
                parent.send("ran", timing=_time(call, stream.cuda_stream))
                continue
            call.enqueue()
            if stream:
                library.declare("wait_for_stream", ctypes.c_void_p)(stream.cuda_stream)
                call.download(request["written"])
            parent.send("ran")


def serve(func: Any, options: dict[str, Any]) -> NoReturn:
    faulthandler.disable()  # the pass says where, and our own frames would bury TileLang's last words
    parent.send("found")
    try:
        kernel = _compile(func, options)
        on_gpu = kernel.target.kind.name == "cuda"
        parent.send("cuda", text=kernel.get_kernel_source())
        if on_gpu and not placement.torch_has_gpu():
            _end("no-gpu")
        parent.send("compiled", on_gpu=on_gpu)
        _run_calls(kernel, on_gpu)
    except library.CompileError as error:
        _end("failed", fault=error.diagnostic.kind, message=error.diagnostic.message)
    except BaseException as error:
        _end("failed", message=describe(error))
