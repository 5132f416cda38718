"""One matrix product for each item of a batch, in the eager style, whose sizes come from the arguments."""

import numpy as np
import tilelang
import tilelang.language as T


@tilelang.jit
def batched_gemm(A, B, block_M=64, block_N=64, block_K=32, stages=2, dtype="float16"):
    batch, M, N, K = T.const("batch, M, N, K")
    A: T.Tensor((batch, M, K), dtype)
    B: T.Tensor((batch, K, N), dtype)
    C = T.empty((batch, M, N), dtype)

    with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), batch, threads=128) as (bx, by, item):
        A_tile = T.alloc_shared((block_M, block_K), dtype)
        B_tile = T.alloc_shared((block_K, block_N), dtype)
        total = T.alloc_fragment((block_M, block_N), "float32")

        T.clear(total)
        for k in T.Pipelined(T.ceildiv(K, block_K), num_stages=stages):
            T.copy(A[item, by * block_M, k * block_K], A_tile)
            T.copy(B[item, k * block_K, bx * block_N], B_tile)
            T.gemm(A_tile, B_tile, total)
        T.copy(total, C[item, by * block_M, bx * block_N])

    return C


def main():
    rng = np.random.default_rng(0)
    a = rng.standard_normal((3, 100, 160)).astype(np.float16)
    b = rng.standard_normal((3, 160, 72)).astype(np.float16)
    np.testing.assert_allclose(batched_gemm(a, b), a.astype(np.float32) @ b.astype(np.float32), rtol=1e-3, atol=1e-3)
    print("ok")


if __name__ == "__main__":
    main()
