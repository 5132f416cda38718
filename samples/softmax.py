"""A softmax over each row, held in registers, for any number of rows without recompiling."""

import numpy as np
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[1])
def softmax(width=1024, block_rows=4, threads=128, dtype="float16"):
    rows = T.dynamic("rows")

    @T.prim_func
    def row_softmax(X: T.Tensor((rows, width), dtype), Y: T.Tensor((rows, width), dtype)):
        with T.Kernel(T.ceildiv(rows, block_rows), threads=threads) as block:
            strip = T.alloc_fragment((block_rows, width), "float32")
            peak = T.alloc_fragment((block_rows,), "float32")
            mass = T.alloc_fragment((block_rows,), "float32")

            T.copy(X[block * block_rows, 0], strip)
            T.reduce_max(strip, peak, dim=1)
            for i, j in T.Parallel(block_rows, width):
                strip[i, j] = T.exp(strip[i, j] - peak[i])
            T.reduce_sum(strip, mass, dim=1)
            for i, j in T.Parallel(block_rows, width):
                strip[i, j] *= 1 / mass[i]
            T.copy(strip, Y[block * block_rows, 0])

    return row_softmax


def main():
    x = np.random.default_rng(0).standard_normal((70, 1024)).astype(np.float16)
    powers = np.exp(x.astype(np.float32))
    np.testing.assert_allclose(softmax()(x), powers / powers.sum(axis=1, keepdims=True), rtol=1e-3, atol=1e-7)
    print("ok")


if __name__ == "__main__":
    main()
