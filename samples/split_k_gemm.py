"""A matrix product with a long inner dimension: blocks each take a part of it, and a second launch adds the parts."""

import numpy as np
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[2])
def split_k_gemm(M=64, N=128, K=1024, splits=4, block_M=64, block_N=64, block_K=64, stages=2, dtype="float16"):
    steps = T.ceildiv(K, splits * block_K)

    @T.prim_func
    def matmul(A: T.Tensor((M, K), dtype), B: T.Tensor((K, N), dtype), C: T.Tensor((M, N), dtype)):
        Parts = T.alloc_global((splits, M, N), "float32")

        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), splits, threads=128) as (bx, by, split):
            A_tile = T.alloc_shared((block_M, block_K), dtype)
            B_tile = T.alloc_shared((block_K, block_N), dtype)
            part = T.alloc_fragment((block_M, block_N), "float32")

            T.clear(part)
            for k in T.Pipelined(split * steps, (split + 1) * steps, num_stages=stages):
                T.copy(A[by * block_M, k * block_K], A_tile)
                T.copy(B[k * block_K, bx * block_N], B_tile)
                T.gemm(A_tile, B_tile, part)
            T.copy(part, Parts[split, by * block_M, bx * block_N])

        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), threads=128) as (bx, by):
            total = T.alloc_fragment((block_M, block_N), "float32")

            T.clear(total)
            for split in T.serial(splits):
                for i, j in T.Parallel(block_M, block_N):
                    total[i, j] += Parts[split, by * block_M + i, bx * block_N + j]
            T.copy(total, C[by * block_M, bx * block_N])

    return matmul


def main():
    rng = np.random.default_rng(0)
    a = rng.standard_normal((64, 1024)).astype(np.float16)
    b = rng.standard_normal((1024, 128)).astype(np.float16)
    np.testing.assert_allclose(split_k_gemm()(a, b), a.astype(np.float32) @ b.astype(np.float32), rtol=1e-3, atol=1e-3)
    print("ok")


if __name__ == "__main__":
    main()
