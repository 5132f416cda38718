"""A negative int8 fill reaches every element; widening sign-extends int8 and zero-extends uint8."""

import numpy as np
import tilelang
import tilelang.language as T

ROWS, COLS, GIVEN = 12, 64, 4


@T.prim_func
def widen(
    Signed: T.Tensor((GIVEN, COLS), "int8"),
    Unsigned: T.Tensor((ROWS, COLS), "uint8"),
    AsInt: T.Tensor((ROWS, COLS), "int32"),
    AsFloat: T.Tensor((ROWS, COLS), "float32"),
):
    with T.Kernel(1, threads=32):
        level = T.alloc_shared((ROWS, COLS), "int8")
        T.fill(level, -93)
        for r, c in T.Parallel(GIVEN, COLS):
            level[r * 3, c] = Signed[r, c]
        for r, c in T.Parallel(ROWS, COLS):
            AsInt[r, c] = T.cast(level[r, c], "int32") * 1000 + T.cast(Unsigned[r, c], "int32")
        for r, c in T.Parallel(ROWS, COLS):
            AsFloat[r, c] = T.cast(Unsigned[r, c], "float32") - T.cast(level[r, c], "float32")


rng = np.random.default_rng(109)
signed = rng.integers(-128, 128, (GIVEN, COLS)).astype(np.int8)
unsigned = rng.integers(0, 256, (ROWS, COLS)).astype(np.uint8)
levels = np.full((ROWS, COLS), -93, np.int32)
levels[::3] = signed

got_int, got_float = tilelang.compile(widen, out_idx=[2, 3])(signed, unsigned)
np.testing.assert_array_equal(got_int, levels * 1000 + unsigned.astype(np.int32))
np.testing.assert_array_equal(got_float, (unsigned.astype(np.int32) - levels).astype(np.float32))
print("ok")
