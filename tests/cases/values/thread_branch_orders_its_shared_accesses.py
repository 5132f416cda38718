"""Under a condition on the thread index, a shared write is still ordered before another warp's read of it."""

import numpy as np
import tilelang
import tilelang.language as T

THREADS, ACTIVE = 128, 64


@T.prim_func
def mirror(Src: T.Tensor((ACTIVE,), "int32"), Dst: T.Tensor((ACTIVE,), "int32")):
    with T.Kernel(1, threads=THREADS):
        stage = T.alloc_shared((ACTIVE,), "int32")
        t = T.get_thread_binding()
        if t < ACTIVE:
            stage[t] = Src[t] * 3
            Dst[t] = stage[ACTIVE - 1 - t]


src = np.random.default_rng(115).integers(1, 1000, ACTIVE).astype(np.int32)

got = tilelang.compile(mirror, out_idx=[1])(src)
np.testing.assert_array_equal(got, src[::-1] * 3)
print("ok")
