"""Timing a function."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from _tilescope import timing

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "mean": lambda times: sum(times) / len(times),
    "median": lambda times: times[(len(times) - 1) // 2],
    "min": min,
    "max": max,
    "all": list,
}


suppress_stdout_stderr = contextlib.nullcontext  # timing prints nothing of its own


def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    _n_warmup: int = 0,
    _n_repeat: int = 0,
    quantiles: Sequence[float] | None = None,
    fast_flush: bool = True,
    backend: str = "event",
    return_mode: str = "mean",
    **options: Any,
) -> Any:
    """Milliseconds for each call. Every back end times with CUDA events."""
    times = sorted(timing.benchmark(fn, warmup, rep))
    if quantiles is None:
        return _SUMMARIES[return_mode](times)
    chosen = [times[round(quantile * (len(times) - 1))] for quantile in quantiles]
    return chosen[0] if len(chosen) == 1 else chosen
