"""Shared tiles of different element sizes with disjoint lifetimes never disturb each other,
whether or not the compiler puts them at the same address."""

import numpy as np
import tilelang
import tilelang.language as T

BATCH, S = 2, 32


@T.prim_func
def blend(
    Fine: T.Tensor((BATCH, S, S), "float32"),
    Coarse: T.Tensor((BATCH, S, 2 * S), "float16"),
    Out: T.Tensor((BATCH, S, S), "float32"),
):
    with T.Kernel(BATCH, threads=128) as b:
        four_byte = T.alloc_shared((S, S), "float32")
        two_byte = T.alloc_shared((S, 2 * S), "float16")
        kept = T.alloc_fragment((S, S), "float32")
        T.copy(Fine[b, :, :], four_byte)
        for i, j in T.Parallel(S, S):
            kept[i, j] = four_byte[j, i]
        T.copy(Coarse[b, :, :], two_byte)
        for i, j in T.Parallel(S, S):
            Out[b, i, j] = kept[i, j] - T.cast(two_byte[S - 1 - i, 2 * j + 1], "float32")


rng = np.random.default_rng(110)
fine = rng.standard_normal((BATCH, S, S)).astype(np.float32)
coarse = rng.standard_normal((BATCH, S, 2 * S)).astype(np.float16)
want = fine.transpose(0, 2, 1) - coarse[:, ::-1, 1::2].astype(np.float32)

got = tilelang.compile(blend, out_idx=[2])(fine, coarse)
np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-6)
print("ok")
