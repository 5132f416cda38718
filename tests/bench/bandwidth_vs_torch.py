"""The memory-bound samples beside torch and a plain copy of as many bytes, read and written."""

import argparse

import torch
from gpu_timing import microseconds, random_halves, sample, using_gpu


def contests(rows, width):
    """For each name: its input, our kernel and torch's."""
    x, weight = random_halves(rows, width), random_halves(width)
    floats = x.flatten().float()
    block_rows = max(1, 8192 // width)
    rms_norm = sample("rms_norm")(rows, width, block_rows=block_rows, threads=256)
    softmax = sample("softmax")(width, block_rows=block_rows, threads=256)
    cast = sample("cast")(rows * width)
    transpose = sample("transpose")(rows, width, side=64, threads=256, dtype="float16")
    return {
        "RMS norm": (x, lambda: rms_norm(x, weight), lambda: torch.rms_norm(x, (width,), weight, 1e-6)),
        "Softmax": (x, lambda: softmax(x), lambda: torch.softmax(x, 1)),
        "Cast from float32": (floats, lambda: cast(floats), floats.half),
        "Transpose": (x, lambda: transpose(x), lambda: x.T.contiguous()),
    }


def report(rows, width):
    with using_gpu(alone=False):
        prepared = contests(rows, width)
    for name, (given, ours, theirs) in prepared.items():
        with using_gpu(alone=False):
            torch.testing.assert_close(ours(), theirs())
            moved = given.nbytes + theirs().nbytes
            copied = random_halves(moved // 4)
        with using_gpu(alone=True):
            time, torchs, copy = microseconds(ours, theirs, copied.clone)
        print(
            f"| {name} | {rows}×{width} | {time} | {moved / time / 1e6:.2f} | {copy / time:.2f} | {torchs / time:.2f} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["16384x8192"], help="each as ROWSxWIDTH")
    print("| Kernel | Shape | µs | TB/s | Share of a copy | Times torch |\n|---|---|---|---|---|---|")
    for shape in parser.parse_args().shapes:
        report(*map(int, shape.split("x")))


if __name__ == "__main__":
    main()
