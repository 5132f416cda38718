"""Times a function for the timing helpers of the stand-ins."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from _tilescope import devices, parent, placement

_TRIAL_CALLS = 5
_FLUSHED_BYTES = 256 << 20

sparing_repeats = False  # see _time_once
mirrored_microseconds = 0.0  # the GPU's time in all calls whose tensors were copied there and back


def can_measure() -> bool:
    return parent.mode == "run" and devices.device().is_gpu


def benchmark(function: Callable[[], Any], warmup_ms: float = 25, repeat_ms: float = 100) -> list[float]:
    """The milliseconds of each of many calls. On the simulator, and outside `run`, of just one."""
    if not can_measure():
        return _time_once(function)
    before = mirrored_microseconds
    _time_on_host(function, 1)
    measure = _time_on_gpu if placement.torch_has_gpu() and before == mirrored_microseconds else _time_on_host
    start = time.perf_counter()
    measure(function, _TRIAL_CALLS)
    each_ms = (time.perf_counter() - start) * 1e3 / _TRIAL_CALLS
    measure(function, max(1, int(warmup_ms / each_ms)))
    return measure(function, max(3, int(repeat_ms / each_ms)))


def _time_once(function: Callable[[], Any]) -> list[float]:
    """Outside `run`, a kernel call that only repeats the one before it is not even simulated again."""
    global sparing_repeats
    if parent.mode == "run":
        parent.say_once("this time is that of one call on the simulator, not a GPU's")
    elif parent.mode == "record":
        parent.say_once("timing helpers call once here, so their times are not a GPU's; `tilescope bench` measures")
    sparing_repeats = parent.mode == "record" and not devices.device().is_gpu
    try:
        return _time_on_host(function, 1)
    finally:
        sparing_repeats = False


def _time_on_host(function: Callable[[], Any], count: int) -> list[float]:
    """Where host tensors are copied to the GPU and back, only the kernels' time counts."""
    times = []
    for _ in range(count):
        start, before = time.perf_counter(), mirrored_microseconds
        function()
        times.append((mirrored_microseconds - before) / 1e3 or (time.perf_counter() - start) * 1e3)
    return times


def _time_on_gpu(function: Callable[[], Any], count: int) -> list[float]:
    import torch

    # Clearing this empties the L2 cache, and keeps the GPU busy while Python enqueues the call.
    flush = torch.empty(_FLUSHED_BYTES, dtype=torch.int8, device="cuda")
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
    for start, end in events:
        flush.zero_()
        start.record()
        function()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in events]
