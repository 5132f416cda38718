"""samples/gemm.py beside cuBLAS, in float16 with a float32 accumulator."""

import argparse
from functools import partial

import torch
from gpu_timing import microseconds, random_halves, sample

# block_M, block_N, block_K, stages, threads
CONFIGURATIONS = [(128, 128, 32, 3, 128), (128, 128, 32, 4, 128), (128, 128, 64, 3, 128), (128, 256, 64, 3, 256)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[1024, 4096, 8192])
    print(torch.cuda.get_device_name())
    print("| Size | Tile | Stages | Threads | µs | TFLOP/s | cuBLAS µs | Share of cuBLAS |")
    print("|---|---|---|---|---|---|---|---|")
    for size in parser.parse_args().sizes:
        a, b = random_halves(size, size), random_halves(size, size)
        expected = a.float() @ b.float()
        for rows, columns, depth, stages, threads in CONFIGURATIONS:
            kernel = sample("gemm")(size, size, size, rows, columns, depth, stages, threads)
            torch.testing.assert_close(kernel(a, b).float(), expected, rtol=1e-3, atol=1e-2)
            ours, cublas = microseconds(partial(kernel, a, b), partial(torch.matmul, a, b))
            print(
                f"| {size} | {rows}x{columns}x{depth} | {stages} | {threads} | {ours:.1f} "
                f"| {2 * size**3 / ours / 1e6:.0f} | {cublas:.1f} | {cublas / ours:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
