"""A short parallel loop over part of a fragment does not cut down later loops over all of it."""

import numpy as np
import tilelang
import tilelang.language as T

FULL, HEAD = 192, 72


@T.prim_func
def splice(
    Intro: T.Tensor((HEAD,), "int32"),
    Body: T.Tensor((FULL,), "int32"),
    Mixed: T.Tensor((FULL,), "int32"),
):
    with T.Kernel(1, threads=192):
        track = T.alloc_fragment((FULL,), "int32")
        for p in T.Parallel(HEAD):
            track[p] = Intro[p] * 4
        for p in T.Parallel(FULL):
            if p >= HEAD:
                track[p] = Body[p] - 9
        for p in T.Parallel(FULL):
            Mixed[p] = track[p] * 2 + p


rng = np.random.default_rng(103)
intro = rng.integers(100, 900, HEAD).astype(np.int32)
body = rng.integers(100, 900, FULL).astype(np.int32)
want = np.concatenate([intro * 4, body[HEAD:] - 9]) * 2 + np.arange(FULL)

got = tilelang.compile(splice, out_idx=[2])(intro, body)
np.testing.assert_array_equal(got, want)
print("ok")
