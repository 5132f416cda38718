"""A change of type through registers, whose ragged last tile is guarded without a word in the source."""

import numpy as np
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[1])
def cast(length=5000, tile=2048, threads=256, source="float32", target="float16"):
    @T.prim_func
    def convert(X: T.Tensor((length,), source), Y: T.Tensor((length,), target)):
        with T.Kernel(T.ceildiv(length, tile), threads=threads) as block:
            values = T.alloc_fragment((tile,), source)
            T.copy(X[block * tile], values)
            T.copy(values, Y[block * tile])

    return convert


def main():
    x = np.random.default_rng(0).standard_normal(5000).astype(np.float32)
    np.testing.assert_array_equal(cast()(x), x.astype(np.float16))
    print("ok")


if __name__ == "__main__":
    main()
