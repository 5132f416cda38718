"""One untuned GEMM configuration under Tilescope, TileLang and Triton, beside cuBLAS."""

import argparse
import contextlib
from functools import partial

import plain_gemm
import torch
import triton
import triton.language as tl
from gpu_timing import Replay, in_turns, using_gpu
from two_compilers import prepare, start

TILE, DEPTH, STAGES, WARPS = 128, 32, 3, 4


@triton.jit
def triton_kernel(a, b, c, size: tl.constexpr, tile: tl.constexpr, depth: tl.constexpr):
    rows = tl.program_id(1) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(0) * tile + tl.arange(0, tile)[None, :]
    inner = tl.arange(0, depth)
    total = tl.zeros((tile, tile), tl.float32)
    for k in range(0, size, depth):
        left = tl.load(a + rows * size + k + inner[None, :])
        right = tl.load(b + (k + inner[:, None]) * size + columns)
        total = tl.dot(left, right, total)
    tl.store(c + rows * size + columns, total.to(tl.float16))


def triton_product(a, b):
    c, size = torch.empty_like(a), len(a)
    triton_kernel[size // TILE, size // TILE](a, b, c, size, TILE, DEPTH, num_stages=STAGES, num_warps=WARPS)
    return c


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilelang-python", required=True, help="a Python with the real TileLang")
    with contextlib.ExitStack() as cleanup:
        contenders = start(plain_gemm.__file__, parser.parse_args().tilelang_python, cleanup)
        with using_gpu(alone=False):
            others = [Replay(partial(work, *plain_gemm.check(work))) for work in (triton_product, torch.matmul)]
        prepare(contenders)
        with using_gpu(alone=True):
            times = in_turns(*(partial(contender.replay, 0) for contender in contenders), *others)
    print("| Compiler | µs | Share of cuBLAS |\n|---|---|---|")
    for name, time in zip(("Tilescope", "TileLang", "Triton", "cuBLAS"), times, strict=True):
        print(f"| {name} | {time} | {times[-1] / time:.2f} |")


if __name__ == "__main__":
    main()
