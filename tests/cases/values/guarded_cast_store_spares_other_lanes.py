"""A narrowing store under nested conditions changes only the elements whose conditions hold."""

import numpy as np
import tilelang
import tilelang.language as T

ROWS, COLS = 16, 64


@T.prim_func
def patch(
    Old: T.Tensor((ROWS, COLS), "float16"),
    New: T.Tensor((ROWS, COLS), "float32"),
    Mode: T.Tensor((ROWS,), "int32"),
    Result: T.Tensor((ROWS, COLS), "float16"),
):
    with T.Kernel(1, threads=64):
        page = T.alloc_shared((ROWS, COLS), "float16")
        T.copy(Old, page)
        for r, c in T.Parallel(ROWS, COLS):
            if Mode[r] > 0:
                if c < 40:
                    page[r, c] = T.cast(New[r, c] * 0.25, "float16")
        for r, c in T.Parallel(ROWS, COLS):
            if Mode[r] < 2:
                if c >= 53:
                    page[r, c] = T.cast(New[r, c] * 8.0, "float16")
        T.copy(page, Result)


rng = np.random.default_rng(105)
old = rng.uniform(100, 200, (ROWS, COLS)).astype(np.float16)
new = rng.uniform(1, 9, (ROWS, COLS)).astype(np.float32)
mode = rng.permutation(np.arange(ROWS) % 3).astype(np.int32)
want = old.copy()
want[mode > 0, :40] = (new[mode > 0, :40] * 0.25).astype(np.float16)
want[mode < 2, 53:] = (new[mode < 2, 53:] * 8.0).astype(np.float16)

got = tilelang.compile(patch, out_idx=[3])(old, new, mode)
np.testing.assert_array_equal(got, want)
print("ok")
