"""The memory-bound samples beside torch, in terabytes read and written each second."""

import torch
from gpu_timing import microseconds, random_halves, sample

ROWS, WIDTH = 16384, 8192


def main():
    x, weight = random_halves(ROWS, WIDTH), random_halves(WIDTH)
    rms_norm = sample("rms_norm")(ROWS, WIDTH, block_rows=1, threads=256)
    softmax = sample("softmax")(WIDTH, block_rows=1, threads=256)
    transpose = sample("transpose")(ROWS, WIDTH, side=64, threads=256, dtype="float16")
    contests = {
        "RMS norm": (lambda: rms_norm(x, weight), lambda: torch.rms_norm(x, (WIDTH,), weight, 1e-6)),
        "Softmax": (lambda: softmax(x), lambda: torch.softmax(x, 1)),
        "Transpose": (lambda: transpose(x), lambda: x.T.contiguous()),
    }
    print(torch.cuda.get_device_name(), f"{ROWS}x{WIDTH} float16")
    print("| Kernel | TB/s | torch | A plain copy |")
    print("|---|---|---|---|")
    for name, (ours, theirs) in contests.items():
        torch.testing.assert_close(ours(), theirs())
        rates = (2 * x.nbytes / time / 1e6 for time in microseconds(ours, theirs, x.clone))
        print(f"| {name} |", " | ".join(f"{rate:.2f}" for rate in rates), "|", flush=True)


if __name__ == "__main__":
    main()
