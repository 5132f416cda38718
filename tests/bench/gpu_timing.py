"""What the GPU benchmarks share. Run each as `tilescope run tests/bench/NAME.py`."""

import importlib
import statistics
import sys
from pathlib import Path

import torch

LAUNCHES = 10
REPLAYS = 7


def sample(name):
    """The kernel factory of samples/NAME.py."""
    sys.path.append(str(Path(__file__).resolve().parents[2] / "samples"))
    return getattr(importlib.import_module(name), name)


def random_halves(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.float16)


def capture(work):
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(LAUNCHES):
            work()
    return graph


def replay_microseconds(graph):
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1000 / LAUNCHES


def microseconds(*contenders):
    """The median time of each. They take turns, so that all meet the same clocks and temperature."""
    graphs = [capture(work) for work in contenders]
    rounds = [[replay_microseconds(graph) for graph in graphs] for _ in range(1 + REPLAYS)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]
