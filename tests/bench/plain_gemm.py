"""samples/gemm.py as it stands, in 128x128x32 tiles with 3 stages, at full size. Either compiler runs this."""

import torch
from gpu_timing import random_halves, sample

SIZE = 4096


def check(multiply):
    """Returns the operands."""
    a, b = random_halves(SIZE, SIZE), random_halves(SIZE, SIZE)
    torch.testing.assert_close(multiply(a, b).float(), a.float() @ b.float(), rtol=1e-3, atol=1e-2)
    return a, b


if __name__ == "__main__":
    check(sample("gemm")(SIZE, SIZE, SIZE))
