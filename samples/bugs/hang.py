"""A bug on purpose: a producer and a consumer whose `empty` barrier expects more arrivals than it gets."""

import numpy as np
import tilelang
import tilelang.language as T

TILES, ROWS, WIDTH, STAGES = 6, 16, 64, 2


@T.prim_func
def sum_tiles(X: T.Tensor((TILES * ROWS, WIDTH), "float32"), Y: T.Tensor((ROWS, WIDTH), "float32")):
    with T.Kernel(1, threads=256):
        ring = T.alloc_shared((STAGES, ROWS, WIDTH), "float32")
        total = T.alloc_fragment((ROWS, WIDTH), "float32")
        full = T.alloc_barrier([128] * STAGES)
        empty = T.alloc_barrier([256] * STAGES)

        with T.ws(0):
            for k in T.serial(TILES):
                T.mbarrier_wait_parity(empty[k % STAGES], (k // STAGES + 1) % 2)
                T.copy(X[k * ROWS : (k + 1) * ROWS, :], ring[k % STAGES, :, :])
                T.mbarrier_arrive(full[k % STAGES])
        with T.ws(1):
            T.clear(total)
            for k in T.serial(TILES):
                T.mbarrier_wait_parity(full[k % STAGES], k // STAGES % 2)
                for i, j in T.Parallel(ROWS, WIDTH):
                    total[i, j] += ring[k % STAGES, i, j]
                T.mbarrier_arrive(empty[k % STAGES])
            T.copy(total, Y)


def main():
    x = np.random.default_rng(0).standard_normal((TILES * ROWS, WIDTH)).astype(np.float32)
    y = tilelang.compile(sum_tiles, out_idx=[1])(x)
    np.testing.assert_allclose(y, x.reshape(TILES, ROWS, WIDTH).sum(axis=0), rtol=1e-5, atol=1e-5)
    print("ok")


if __name__ == "__main__":
    main()
