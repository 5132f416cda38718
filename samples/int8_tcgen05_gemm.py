"""An exact 8-bit matrix product that accumulates in Blackwell's tensor memory, or in registers on older GPUs."""

import numpy as np
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[2])
def int8_gemm(M=256, N=128, K=384, block_M=128, block_N=128, block_K=128, stages=2, dtype="int8"):
    @T.prim_func
    def matmul(X: T.Tensor((M, K), dtype), W: T.Tensor((N, K), dtype), Y: T.Tensor((M, N), "int32")):
        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), threads=128) as (bx, by):
            X_tile = T.alloc_shared((block_M, block_K), dtype)
            W_tile = T.alloc_shared((block_N, block_K), dtype)
            total = T.alloc_tmem((block_M, block_N), "int32")
            result = T.alloc_fragment((block_M, block_N), "int32")
            multiplied = T.alloc_barrier(1)

            for k in T.Pipelined(T.ceildiv(K, block_K), num_stages=stages):
                T.copy(X[by * block_M, k * block_K], X_tile)
                T.copy(W[bx * block_N, k * block_K], W_tile)
                T.tcgen05_gemm(X_tile, W_tile, total, transpose_B=True, clear_accum=k == 0, mbar=multiplied)
                T.mbarrier_wait_parity(multiplied, k % 2)
            T.copy(total, result)
            T.copy(result, Y[by * block_M, bx * block_N])

    return matmul


def main():
    rng = np.random.default_rng(0)
    x = rng.integers(-128, 128, (256, 384), dtype=np.int8)
    w = rng.integers(-128, 128, (128, 384), dtype=np.int8)
    np.testing.assert_array_equal(int8_gemm()(x, w), x.astype(np.int32) @ w.T.astype(np.int32))
    print("ok")


if __name__ == "__main__":
    main()
