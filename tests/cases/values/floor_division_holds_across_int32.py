"""Integer // and % round towards minus infinity for every sign, and do not overflow near the int32 limits."""

import numpy as np
import tilelang
import tilelang.language as T

N = 256


@T.prim_func
def divide(
    Wide: T.Tensor((N,), "int32"),
    Short: T.Tensor((N,), "int16"),
    By: T.Tensor((N,), "int32"),
    Out: T.Tensor((6, N), "int32"),
):
    with T.Kernel(1, threads=64):
        for i in T.Parallel(N):
            Out[0, i] = Wide[i] // By[i]
            Out[1, i] = Wide[i] % By[i]
            Out[2, i] = Wide[i] // 11
            Out[3, i] = (T.cast(Short[i], "int32") * 60000) // 7
            Out[4, i] = (T.cast(Short[i], "int32") * 60000) % 7
            Out[5, i] = ((i - 100) // 6) * 10 + (i - 100) % 6


rng = np.random.default_rng(107)
wide = rng.integers(-(2**31) + 1, 2**31, N)
wide[:4] = [2**31 - 1, -(2**31) + 1, 0, -1]
short = rng.integers(-(2**15), 2**15, N)
short[:2] = [2**15 - 1, -(2**15)]
by = rng.integers(2, 40, N) * rng.choice([-1, 1], N)
shifted = np.arange(N) - 100
want = np.stack(
    [wide // by, wide % by, wide // 11, short * 60000 // 7, short * 60000 % 7, shifted // 6 * 10 + shifted % 6]
)

got = tilelang.compile(divide, out_idx=[3])(wide.astype(np.int32), short.astype(np.int16), by.astype(np.int32))
np.testing.assert_array_equal(got, want)
print("ok")
