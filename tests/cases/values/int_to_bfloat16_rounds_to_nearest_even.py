"""Casting an integer to bfloat16 rounds to the nearest value, with ties going to the even one."""

import numpy as np
import tilelang
import tilelang.language as T

N = 512


@T.prim_func
def coarsen(Counts: T.Tensor((N,), "int32"), Rounded: T.Tensor((N,), "float32")):
    with T.Kernel(2, threads=64) as b:
        narrow = T.alloc_shared((N // 2,), "bfloat16")
        for i in T.Parallel(N // 2):
            narrow[i] = T.cast(Counts[b * (N // 2) + i], "bfloat16")
        for i in T.Parallel(N // 2):
            Rounded[b * (N // 2) + i] = T.cast(narrow[i], "float32")


rng = np.random.default_rng(108)
counts = rng.integers(-4_000_000, 4_000_000, N).astype(np.int32)  # exact in float32
counts[:8] = [514, 518, -514, -518, 1023, 2056, 2072, 0]  # ties, a carry into the exponent, zero
bits = counts.astype(np.float32).view(np.uint32).astype(np.int64)
want = ((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000).astype(np.uint32).view(np.float32)

got = tilelang.compile(coarsen, out_idx=[1])(counts)
np.testing.assert_array_equal(got, want)
print("ok")
