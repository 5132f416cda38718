"""The CPU's time for one call of a small kernel from Python, beside torch's for the same operation."""

import statistics
import time

import torch
from gpu_timing import random_halves, sample

SIDE, CALLS = 64, 300


def microseconds_on_cpu(function):
    times = []
    for _ in range(9):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            function()
        times.append((time.perf_counter() - start) / CALLS * 1e6)
    return statistics.median(times)


def main():
    x = random_halves(SIDE, SIDE)
    transpose = sample("transpose")(SIDE, SIDE, side=64, threads=256, dtype="float16")
    torch.testing.assert_close(transpose(x), x.T)
    ours, theirs = (microseconds_on_cpu(call) for call in (lambda: transpose(x), lambda: x.T.contiguous()))
    print(f"{torch.cuda.get_device_name()}: {ours:.1f} µs a call, with its output's allocation; torch {theirs:.1f} µs")


if __name__ == "__main__":
    main()
