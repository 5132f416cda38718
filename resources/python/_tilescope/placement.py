"""Decides, when a script imports torch, whether its `cuda` tensors go to a GPU or stay on the CPU.

Asking the driver would start it, and scripts often set CUDA_VISIBLE_DEVICES only after that import. So another
process asks, while torch is loading.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from _tilescope import cuda_on_cpu, devices, frames, hollow, imports, library, parent

_ASK = "import sys; sys.path[:0] = sys.argv[1:]; from _tilescope.devices import device; sys.exit(not device().is_gpu)"

_gpu_was_seen: Callable[[], bool] | None = None


def torch_has_gpu() -> bool:
    return "torch" in sys.modules and not cuda_on_cpu.installed and devices.device().is_gpu


def expect_gpu() -> None:
    """For a process that has seen one already."""
    global _gpu_was_seen
    _gpu_was_seen = lambda: True  # noqa: E731


def _cuda_of_driver() -> int:
    """Its major version; 0 if there is none, or the simulator was asked for."""
    return library.declare("cuda_of_driver")()


def _ask_elsewhere() -> None:
    global _gpu_was_seen
    if _gpu_was_seen is None and _cuda_of_driver():
        from subprocess import DEVNULL, Popen

        asking = Popen([sys.executable, "-I", "-S", "-c", _ASK, frames.STAND_INS], stdin=DEVNULL, stderr=DEVNULL)
        _gpu_was_seen = lambda: asking.wait() == 0  # noqa: E731


def _can_use_gpu(torch: Any) -> bool:
    built_for = torch.version.cuda
    if _gpu_was_seen and _gpu_was_seen() and built_for and int(built_for.partition(".")[0]) <= _cuda_of_driver():
        return True
    return devices.device().is_gpu and torch.cuda.is_available()


def _place(torch: Any) -> None:
    if not _can_use_gpu(torch):
        cuda_on_cpu.install(torch, devices.device())
        if parent.mode == "trace":
            hollow.install(torch)


def install() -> None:
    imports.before_import("torch", _ask_elsewhere)
    imports.when_imported("torch", _place)
