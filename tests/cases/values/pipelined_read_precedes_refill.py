"""A pipelined loop that reads a shared tile and then refills it gives the same values as a serial loop."""

import numpy as np
import tilelang
import tilelang.language as T

FRAMES, H, W = 7, 8, 48


@T.prim_func
def fade(
    First: T.Tensor((H, W), "float32"),
    Frames: T.Tensor((FRAMES, H, W), "float32"),
    Trail: T.Tensor((H, W), "float32"),
):
    with T.Kernel(1, threads=128):
        shown = T.alloc_shared((H, W), "float32")
        glow = T.alloc_fragment((H, W), "float32")
        T.copy(First, shown)
        T.fill(glow, 1.0)
        for f in T.Pipelined(FRAMES, num_stages=3):
            for y, x in T.Parallel(H, W):
                glow[y, x] = glow[y, x] * 0.75 + shown[H - 1 - y, x]
            T.copy(Frames[f, :, :], shown)
        T.copy(glow, Trail)


rng = np.random.default_rng(101)
first = rng.standard_normal((H, W)).astype(np.float32)
frames = rng.standard_normal((FRAMES, H, W)).astype(np.float32)
want = np.ones((H, W))
for picture in [first] + list(frames[:-1]):
    want = want * 0.75 + picture[::-1]

got = tilelang.compile(fade, out_idx=[2])(first, frames)
np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)
print("ok")
