"""A pipelined matrix product on tensor cores, with its tiles, stages, threads, transposes and types as arguments."""

import numpy as np
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[2])
def gemm(
    M=256,
    N=256,
    K=256,
    block_M=128,
    block_N=128,
    block_K=32,
    stages=3,
    threads=128,
    transpose_A=False,
    transpose_B=False,
    dtype="float16",
    accum_dtype="float32",
    out_dtype="float16",
):
    @T.prim_func
    def matmul(
        A: T.Tensor((K, M) if transpose_A else (M, K), dtype),
        B: T.Tensor((N, K) if transpose_B else (K, N), dtype),
        C: T.Tensor((M, N), out_dtype),
    ):
        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), threads=threads) as (bx, by):
            A_tile = T.alloc_shared((block_K, block_M) if transpose_A else (block_M, block_K), dtype)
            B_tile = T.alloc_shared((block_N, block_K) if transpose_B else (block_K, block_N), dtype)
            total = T.alloc_fragment((block_M, block_N), accum_dtype)
            row, column = by * block_M, bx * block_N

            T.clear(total)
            for k in T.Pipelined(T.ceildiv(K, block_K), num_stages=stages):
                T.copy(A[k * block_K, row] if transpose_A else A[row, k * block_K], A_tile)
                T.copy(B[column, k * block_K] if transpose_B else B[k * block_K, column], B_tile)
                T.gemm(A_tile, B_tile, total, transpose_A, transpose_B)
            T.copy(total, C[row, column])

    return matmul


def main():
    rng = np.random.default_rng(0)
    a = rng.standard_normal((256, 256)).astype(np.float16)
    b = rng.standard_normal((256, 256)).astype(np.float16)
    np.testing.assert_allclose(gemm()(a, b), a.astype(np.float32) @ b.astype(np.float32), rtol=1e-3, atol=1e-3)
    print("ok")


if __name__ == "__main__":
    main()
