"""One fragment that two groups of threads each use as scratch holds each group's own values."""

import numpy as np
import tilelang
import tilelang.language as T

N = 128


@T.prim_func
def both_halves(Src: T.Tensor((2, N), "int32"), Dst: T.Tensor((2, N), "int32")):
    with T.Kernel(1, threads=256):
        scratch = T.alloc_fragment((N,), "int32")
        if T.get_thread_binding() < 128:
            T.copy(Src[0, :], scratch)
            for i in T.Parallel(N):
                Dst[0, i] = scratch[i] + 1
        else:
            T.copy(Src[1, :], scratch)
            for i in T.Parallel(N):
                Dst[1, i] = scratch[i] * 2


src = np.random.default_rng(117).integers(1, 1000, (2, N)).astype(np.int32)

got = tilelang.compile(both_halves, out_idx=[1])(src)
np.testing.assert_array_equal(got, [src[0] + 1, src[1] * 2])
print("ok")
