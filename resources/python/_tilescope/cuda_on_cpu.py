"""Lets a script written for a GPU run without one: its `cuda` tensors live on the CPU.

The user's code is told that CUDA is there, and that each tensor is on it. torch's own code is told the truth.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
import types
from collections.abc import Callable
from typing import Any

from _tilescope import frames
from _tilescope.devices import Device

installed = False

_FACTORIES = """arange as_tensor asarray empty empty_like empty_strided eye full full_like hann_window linspace
    logspace normal ones ones_like rand rand_like randint randint_like randn randn_like randperm scalar_tensor tensor
    tril_indices triu_indices zeros zeros_like""".split()  # noqa: SIM905
_TENSOR_FACTORIES = ("new_empty", "new_empty_strided", "new_full", "new_ones", "new_tensor", "new_zeros")
_NOTHING_TO_DO = """empty_cache init manual_seed manual_seed_all reset_max_memory_allocated reset_peak_memory_stats
    set_device set_stream synchronize""".split()  # noqa: SIM905
_ZERO = ("current_device", "max_memory_allocated", "max_memory_reserved", "memory_allocated", "memory_reserved")


class _Event:
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._time = time.perf_counter()

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: _Event) -> float:
        return (end._time - self._time) * 1e3

    def query(self) -> bool:
        return True

    def synchronize(self, *arguments: Any) -> None:
        """Work on the CPU is done when its call returns."""

    wait = synchronize


class _Stream(contextlib.nullcontext[None]):
    cuda_stream = 0

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__()

    def synchronize(self, *arguments: Any) -> None:
        """Work on the CPU is done when its call returns."""

    wait_event = wait_stream = synchronize


def _names_gpu(device: Any) -> bool:
    return type(device) is int or str(device).startswith("cuda")


def _on_cpu(factory: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(factory)
    def redirected(*arguments: Any, **options: Any) -> Any:
        if _names_gpu(options.get("device")):
            options["device"] = "cpu"
        options.pop("pin_memory", None)
        return factory(*arguments, **options)

    return redirected


def _with_leading_device(torch: Any, function: Callable[..., Any], position: int) -> Callable[..., Any]:
    """For a function whose argument at `position` may be a device."""
    by_keyword = _on_cpu(function)

    def redirected(*arguments: Any, **options: Any) -> Any:
        device = arguments[position] if position < len(arguments) else None
        if isinstance(device, (str, int, torch.device)) and _names_gpu(device):
            arguments = (*arguments[:position], "cpu", *arguments[position + 1 :])
        return by_keyword(*arguments, **options)

    return redirected


def _for_users(real: Callable[..., Any], pretended: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(real)
    def choose(*arguments: Any, **options: Any) -> Any:
        pretend = frames.is_scripts(sys._getframe(1).f_code.co_filename)
        return (pretended if pretend else real)(*arguments, **options)

    return choose


def _redirect_tensors(torch: Any) -> None:
    for name in _FACTORIES:
        setattr(torch, name, _on_cpu(getattr(torch, name)))
    tensor = torch.Tensor
    for name in _TENSOR_FACTORIES:
        setattr(tensor, name, _on_cpu(getattr(tensor, name)))
    tensor.to = _with_leading_device(torch, tensor.to, 1)
    tensor.cuda = tensor.pin_memory = lambda self, *arguments, **options: self
    tensor.is_cuda = property(_for_users(tensor.is_cuda.__get__, lambda self: True))
    tensor.device = property(_for_users(tensor.device.__get__, lambda self: torch.device("cuda", 0)))
    torch.set_default_device = _with_leading_device(torch, torch.set_default_device, 0)

    class Generator(torch.Generator):
        def __new__(cls, device: Any = "cpu") -> Any:
            return super().__new__(cls, "cpu")

    torch.Generator = Generator


def _pretend_gpu(torch: Any, device: Device) -> None:
    major, minor = device.compute_capability
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    properties = types.SimpleNamespace(
        name="Tilescope simulator",
        major=major,
        minor=minor,
        multi_processor_count=device.sm_count,
        total_memory=memory,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=device.shared_bytes,
        shared_memory_per_multiprocessor=device.shared_bytes + 1024,
        max_threads_per_multi_processor=device.threads_per_sm,
        regs_per_multiprocessor=65536,
        L2_cache_size=50 << 20,
        warp_size=32,
    )
    answers = {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "get_device_capability": (major, minor),
        "get_device_name": properties.name,
        "get_device_properties": properties,
        "mem_get_info": (memory, memory),
        **dict.fromkeys(("current_stream", "default_stream", "device", "stream"), _Stream()),
        **dict.fromkeys(_NOTHING_TO_DO),
        **dict.fromkeys(_ZERO, 0),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, _for_users(getattr(torch.cuda, name), lambda *_, answer=answer, **__: answer))
    torch.cuda.profiler.start = torch.cuda.profiler.stop = lambda: None
    torch.cuda.Event, torch.cuda.Stream = _Event, _Stream


def install(torch: Any, device: Device) -> None:
    global installed
    installed = True
    _redirect_tensors(torch)
    _pretend_gpu(torch, device)
    # Compiling for the CPU takes long and needs a C++ compiler, and TorchScript cannot read our replacements.
    compile_nothing(torch)


def compile_nothing(torch: Any) -> None:
    torch.compile = torch.jit.script = lambda function=None, **options: (
        (lambda inner: inner) if function is None else function
    )
