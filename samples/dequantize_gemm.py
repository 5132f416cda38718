"""A matrix product with 4-bit weights, which are unpacked and scaled in registers on their way to the tensor cores."""

import numpy as np
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[3])
def dequantize_gemm(M=64, N=128, K=256, block_M=64, block_N=64, group=64, stages=2, dtype="float16"):
    """Each run of `group` weights of an output channel has one scale. The product is formed transposed."""

    @T.prim_func
    def matmul(
        X: T.Tensor((M, K), dtype),
        Packed: T.Tensor((N, K // 2), "uint8"),
        Scale: T.Tensor((N, K // group), dtype),
        Y: T.Tensor((M, N), dtype),
    ):
        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), threads=128) as (bx, by):
            X_tile = T.alloc_shared((block_M, group), dtype)
            packed = T.alloc_shared((block_N, group // 2), "uint8")
            weights = T.alloc_fragment((block_N, group), dtype)
            total = T.alloc_fragment((block_N, block_M), "float32")

            T.clear(total)
            for k in T.Pipelined(K // group, num_stages=stages):
                T.copy(X[by * block_M, k * group], X_tile)
                T.copy(Packed[bx * block_N, k * group // 2], packed)
                for n, j in T.Parallel(block_N, group):
                    level = (packed[n, j // 2] >> (j % 2 * 4)) & 15
                    weights[n, j] = T.cast(level - 8, dtype) * Scale[bx * block_N + n, k]
                T.gemm(weights, X_tile, total, transpose_B=True, policy=T.GemmWarpPolicy.FullRow)
            for n, m in T.Parallel(block_N, block_M):
                Y[by * block_M + m, bx * block_N + n] = total[n, m]

    return matmul


def main():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((64, 256)).astype(np.float16)
    levels = rng.integers(0, 16, (128, 256), dtype=np.uint8)
    scale = rng.uniform(0.05, 0.2, (128, 4)).astype(np.float16)
    weights = (levels.astype(np.float16) - 8) * scale.repeat(64, axis=1)
    got = dequantize_gemm()(x, levels[:, ::2] | levels[:, 1::2] << 4, scale)
    np.testing.assert_allclose(got, x.astype(np.float32) @ weights.T.astype(np.float32), rtol=1e-3, atol=1e-3)
    print("ok")


if __name__ == "__main__":
    main()
