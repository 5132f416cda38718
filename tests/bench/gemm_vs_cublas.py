"""The fastest configuration of samples/gemm.py beside cuBLAS, for several types and sizes."""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import torch
from gpu_timing import Replay, Timing, in_turns, sample, using_gpu


class Problem(NamedTuple):
    dtype: str
    m: int
    n: int
    k: int

    def __str__(self):
        return f"{self.dtype}:{self.m}x{self.n}x{self.k}"

    @classmethod
    def parse(cls, text):
        dtype, _, size = text.partition(":")
        return cls(dtype, *map(int, size.split("x")))


class Configuration(NamedTuple):
    rows: int
    columns: int
    depth: int
    stages: int
    threads: int

    def __str__(self):
        return f"{self.rows}x{self.columns}x{self.depth}, {self.stages} stages, {self.threads} threads"


class Row(NamedTuple):
    problem: Problem
    best: Configuration
    ours: Timing
    cublas: Timing
    screened: dict  # the microseconds of one replay of each configuration


class Types(NamedTuple):
    accumulator: str
    result: str
    rtol: float
    atol: float


TYPES = {
    "float16": Types("float32", "float16", 1e-3, 1e-2),
    "bfloat16": Types("float32", "bfloat16", 8e-3, 1e-2),
    "int8": Types("int32", "int32", 0, 0),
    # wgmma keeps about 14 bits of each FP8 sum, and the results have a deviation of 64.
    "float8_e4m3fn": Types("float32", "bfloat16", 2e-2, 1.0),
}
PROBLEMS = [
    *(Problem(dtype, size, size, size) for dtype in ("float16", "bfloat16") for size in (1024, 4096, 8192)),
    Problem("float16", 3000, 5008, 2000),  # rows that are aligned to 32 bytes,
    Problem("float16", 3000, 5000, 2008),  # to 16,
    Problem("float16", 4000, 4100, 4056),  # those of B and C to 8,
    Problem("float16", 4001, 4098, 4054),  # all to 4,
    Problem("float16", 4001, 4099, 4055),  # and to 2
    Problem("int8", 4096, 4096, 4096),
    Problem("float8_e4m3fn", 4096, 4096, 4096),
]
# Depths are for 16-bit operands, and double for 8-bit ones.
LARGE_TILES = [
    (128, 128, 32, 3, 128),
    (128, 128, 64, 3, 128),
    (128, 192, 64, 4, 256),
    (128, 256, 64, 3, 256),
    (128, 256, 64, 4, 256),
    (192, 256, 64, 3, 384),
    (256, 128, 64, 4, 256),
]
SMALL_TILES = [(128, 128, 32, 3, 128), (128, 64, 64, 6, 256), (64, 128, 64, 6, 128), (64, 128, 128, 4, 128)]
MOST_FOR_SMALL_TILES = 2048 * 1024  # elements of the result
FINALISTS = 2


def is_narrow(problem):
    """cuBLAS takes 8-bit operands only with B transposed, so ours are too."""
    return getattr(torch, problem.dtype).itemsize == 1


def trace_kernels(problem):
    types, narrow = TYPES[problem.dtype], is_narrow(problem)
    options = {"transpose_B": narrow, "dtype": problem.dtype, "accum_dtype": types.accumulator}
    tiles = SMALL_TILES if problem.m * problem.n <= MOST_FOR_SMALL_TILES else LARGE_TILES
    configurations = [Configuration(m, n, k * 2 if narrow else k, *rest) for m, n, k, *rest in tiles]
    return {each: sample("gemm")(*problem[1:], *each, out_dtype=types.result, **options) for each in configurations}


def random_matrix(dtype, *shape):
    if dtype == "int8":
        return torch.randint(-128, 128, shape, device="cuda", dtype=torch.int8)
    return torch.randn(shape, device="cuda").to(getattr(torch, dtype))


def cublas_product(a, b):
    if a.dtype == torch.int8:
        return partial(torch._int_mm, a, b)
    if a.dtype == torch.float8_e4m3fn:
        one = torch.ones((), device="cuda")
        return partial(torch._scaled_mm, a, b, one, one, out_dtype=torch.bfloat16, use_fast_accum=True)
    return partial(torch.matmul, a, b)


def measure(problem, kernels):
    dtype, m, n, k = problem
    a = random_matrix(dtype, m, k)
    stored = random_matrix(dtype, n, k) if is_narrow(problem) else random_matrix(dtype, k, n)
    b = stored.T if is_narrow(problem) else stored
    expected = a.double() @ b.double()
    replays = {}
    for configuration, kernel in kernels.items():
        result = kernel(a, stored).double()
        torch.testing.assert_close(result, expected, rtol=TYPES[dtype].rtol, atol=TYPES[dtype].atol)
        replays[configuration] = Replay(partial(kernel, a, stored))
    screened = {configuration: replay() for configuration, replay in replays.items()}
    finalists = sorted(screened, key=screened.get)[:FINALISTS]
    cublas, *ours = in_turns(Replay(cublas_product(a, b)), *map(replays.get, finalists))
    time, best = min(zip(ours, finalists, strict=True))
    return Row(problem, best, time, cublas, screened)


def sweep(problems=PROBLEMS):
    """A Row for each problem. Every configuration is compared with a float64 product before it is timed."""
    kernels = {problem: trace_kernels(problem) for problem in problems}
    with ThreadPoolExecutor() as pool:  # fills the cache of binaries
        list(pool.map(lambda k: k.export_ptx(os.devnull), [k for each in kernels.values() for k in each.values()]))
    with using_gpu(alone=True):
        return [measure(problem, kernels[problem]) for problem in problems]


def report(rows):
    print("| Type | M×N×K | Best configuration | µs | TFLOP/s | cuBLAS µs | Share of cuBLAS |")
    print("|---|---|---|---|---|---|---|")
    for (dtype, m, n, k), best, ours, cublas, _ in rows:
        rate = 2 * m * n * k / ours / 1e6
        print(f"| {dtype} | {m}×{n}×{k} | {best} | {ours} | {rate:.0f} | {cublas} | {cublas / ours:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", type=Problem.parse, default=PROBLEMS, metavar="TYPE:MxNxK")
    parser.add_argument("--all", action="store_true", help="also list the time of every configuration")
    options = parser.parse_args()
    rows = sweep(options.problems)
    print(torch.cuda.get_device_name())
    report(rows)
    for row in rows if options.all else []:
        print(row.problem, *(f"{time:9.1f} µs  {each}" for each, time in row.screened.items()), sep="\n")


if __name__ == "__main__":
    main()
