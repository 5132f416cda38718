"""The device that runs the script's kernels: a GPU or the simulator."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable

from _tilescope import library

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"

before_driver_use: list[Callable[[], None]] = []


@dataclasses.dataclass(frozen=True)
class Device:
    is_gpu: bool
    name: str
    arch: str
    capabilities: list[tuple[int, int]]  # all that this run can honour, the default first
    sm_count: int
    shared_bytes: int
    threads_per_sm: int
    announce: bool  # the user left the choice to us
    chosen_among: str | None  # VISIBLE_GPUS at the time

    @property
    def compute_capability(self) -> tuple[int, int]:
        return self.capabilities[0]


@functools.cache
def device() -> Device:
    """Starts the CUDA driver, after which the script can no longer choose its GPUs."""
    for observer in before_driver_use:
        observer()
    fields = library.declare("device")()
    fields["capabilities"] = [divmod(number, 10) for number in fields["capabilities"]]
    return Device(**fields, chosen_among=os.environ.get(VISIBLE_GPUS))
