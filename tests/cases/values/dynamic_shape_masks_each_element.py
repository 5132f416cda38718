"""One compiled kernel with symbolic sizes applies a run-time length mask element by element at any shape."""

import numpy as np
import tilelang
import tilelang.language as T

SPAN = 128
rows = T.dynamic("rows")
cols = T.dynamic("cols")


@T.prim_func
def mask_scores(
    Score: T.Tensor((rows, cols), "float32"),
    Valid: T.Tensor((rows,), "int32"),
    Masked: T.Tensor((rows, cols), "float32"),
):
    with T.Kernel(T.ceildiv(cols, SPAN), rows, threads=32) as (part, r):
        strip = T.alloc_fragment((SPAN,), "float32")
        T.copy(Score[r, part * SPAN : (part + 1) * SPAN], strip)
        for c in T.Parallel(SPAN):
            strip[c] = T.if_then_else(part * SPAN + c < Valid[r], strip[c] * 0.5, -T.infinity("float32"))
        T.copy(strip, Masked[r, part * SPAN : (part + 1) * SPAN])


kernel = tilelang.compile(mask_scores, out_idx=[2])
rng = np.random.default_rng(114)
for width, lengths in [(3, [2]), (128, [0, 128, 61]), (131, [131, 129, 1, 126]), (301, [258, 7])]:
    score = rng.uniform(1, 2, (len(lengths), width)).astype(np.float32)
    valid = np.array(lengths, np.int32)
    want = np.where(np.arange(width) < valid[:, None], score * 0.5, -np.inf).astype(np.float32)
    np.testing.assert_array_equal(kernel(score, valid), want)
print("ok")
