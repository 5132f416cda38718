"""Neighbouring iterations that atomically add to one cell all land there and leave the cells beside it alone."""

import numpy as np
import tilelang
import tilelang.language as T

SERIES, TICKS, PER_BIN = 2, 480, 4
BINS = TICKS // PER_BIN + 2


@T.prim_func
def downsample(Signal: T.Tensor((SERIES, TICKS), "float32"), Binned: T.Tensor((SERIES, BINS), "float32")):
    with T.Kernel(SERIES, threads=32) as s:
        bins = T.alloc_shared((BINS,), "float32")
        T.fill(bins, 0.5)
        for k in T.Parallel(TICKS):
            T.atomic_add(bins[k // PER_BIN + 1], Signal[s, k])
        for k in T.Parallel(BINS):
            Binned[s, k] = bins[k]


rng = np.random.default_rng(111)
signal = rng.integers(1, 200, (SERIES, TICKS)).astype(np.float32)  # sums are exact in any order
want = np.full((SERIES, BINS), 0.5, np.float32)
want[:, 1:-1] += signal.reshape(SERIES, -1, PER_BIN).sum(axis=2)

got = tilelang.compile(downsample, out_idx=[1])(signal)
np.testing.assert_array_equal(got, want)
print("ok")
