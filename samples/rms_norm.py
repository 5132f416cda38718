"""Scales each row by the inverse of its root mean square, then by a weight for each column."""

import numpy as np
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[2])
def rms_norm(rows=64, width=768, block_rows=4, threads=128, epsilon=1e-6, dtype="float16"):
    @T.prim_func
    def normalize(
        X: T.Tensor((rows, width), dtype), Weight: T.Tensor((width,), dtype), Y: T.Tensor((rows, width), dtype)
    ):
        with T.Kernel(T.ceildiv(rows, block_rows), threads=threads) as block:
            strip = T.alloc_fragment((block_rows, width), "float32")
            squares = T.alloc_fragment((block_rows, width), "float32")
            scale = T.alloc_fragment((block_rows,), "float32")

            T.copy(X[block * block_rows, 0], strip)
            for i, j in T.Parallel(block_rows, width):
                squares[i, j] = strip[i, j] * strip[i, j]
            T.reduce_sum(squares, scale, dim=1)
            for i in T.Parallel(block_rows):
                scale[i] = T.rsqrt(scale[i] / width + epsilon)
            for i, j in T.Parallel(block_rows, width):
                Y[block * block_rows + i, j] = strip[i, j] * scale[i] * Weight[j]

    return normalize


def main():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((64, 768)).astype(np.float16)
    weight = rng.uniform(0.5, 1.5, 768).astype(np.float16)
    wide = x.astype(np.float32)
    expected = wide / np.sqrt((wide**2).mean(axis=1, keepdims=True) + 1e-6) * weight
    np.testing.assert_allclose(rms_norm()(x, weight), expected, rtol=1e-3, atol=1e-6)
    print("ok")


if __name__ == "__main__":
    main()
