"""What the GPU benchmarks share: kernels are timed as replays of a CUDA graph, with the contenders taking turns."""

import contextlib
import fcntl
import importlib
import math
import statistics
import sys
import tempfile
from pathlib import Path

import torch

CHECKOUT = Path(__file__).resolve().parents[2]
REPLAYS = 9
# A replay is long enough to hide its own launch, and short enough not to heat the GPU for the next contender.
REPLAY_MICROSECONDS = 2000
MOST_LAUNCHES = 200


class Timing(float):
    """The median of some times. `spread` is their interquartile range, as a share of the median."""

    def __new__(cls, times):
        timing = super().__new__(cls, statistics.median(times))
        low, _, high = statistics.quantiles(times, n=4)
        timing.spread = (high - low) / timing
        return timing

    def __str__(self):
        return f"{self:,.{1 if self < 100 else 0}f} ±{self.spread / 2:.1%}"


class Replay:
    """Calling this gives the microseconds that `work` takes on the GPU."""

    def __init__(self, work):
        work()
        self._capture(work, 1)
        self._capture(work, min(MOST_LAUNCHES, math.ceil(REPLAY_MICROSECONDS / min(self(), self()))))

    def _capture(self, work, launches):
        self._graph, self._launches = torch.cuda.CUDAGraph(), launches
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda.synchronize()
            self._graph.capture_begin()
            for _ in range(launches):
                work()
            self._graph.capture_end()

    def __call__(self):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self._graph.replay()  # keeps the GPU busy while the timed replay is launched
        start.record()
        self._graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) * 1000 / self._launches


@contextlib.contextmanager
def using_gpu(*, alone):
    """Benchmarks prepare side by side, in several processes, but nothing else may run while one of them times."""
    with open(Path(tempfile.gettempdir()) / "tilescope-bench.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield


def in_turns(*replays):
    """The Timing of each. They take turns, so that all meet the same clocks and temperature."""
    rounds = [[replay() for replay in replays] for _ in range(1 + REPLAYS)]
    return [Timing(times) for times in zip(*rounds[1:], strict=True)]


def microseconds(*contenders):
    return in_turns(*map(Replay, contenders))


def sample(name):
    """The kernel factory of samples/NAME.py."""
    sys.path.append(str(CHECKOUT / "samples"))
    return getattr(importlib.import_module(name), name)


def random_halves(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.float16)
