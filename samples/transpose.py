"""A transpose through shared memory, with a swizzled layout that keeps its columns out of each other's banks."""

import numpy as np
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[1])
def transpose(M=200, N=136, side=32, threads=128, swizzled=True, dtype="float32"):
    @T.prim_func
    def flip(X: T.Tensor((M, N), dtype), Y: T.Tensor((N, M), dtype)):
        with T.Kernel(T.ceildiv(N, side), T.ceildiv(M, side), threads=threads) as (bx, by):
            tile = T.alloc_shared((side, side), dtype)
            T.annotate_layout({tile: T.Layout((side, side), lambda i, j: (i, j ^ i) if swizzled else (i, j))})

            T.copy(X[by * side, bx * side], tile)
            for j, i in T.Parallel(side, side):
                Y[bx * side + j, by * side + i] = tile[i, j]

    return flip


def main():
    x = np.random.default_rng(0).standard_normal((200, 136)).astype(np.float32)
    np.testing.assert_array_equal(transpose()(x), x.T)
    print("ok")


if __name__ == "__main__":
    main()
