"""A view of a shared tile sees its elements in row-major order, however a layout or a gemm would place them."""

import numpy as np
import tilelang
import tilelang.language as T

SIDE = 64


@T.prim_func
def square(
    X: T.Tensor((SIDE, SIDE), "float16"),
    Flat: T.Tensor((2, SIDE * SIDE), "float16"),
    Product: T.Tensor((SIDE, SIDE), "float32"),
):
    with T.Kernel(1, threads=128):
        swizzled = T.alloc_shared((SIDE, SIDE), "float16")
        operand = T.alloc_shared((SIDE, SIDE), "float16")
        total = T.alloc_fragment((SIDE, SIDE), "float32")
        T.annotate_layout({swizzled: tilelang.layout.make_swizzled_layout(swizzled)})
        T.copy(X, swizzled)
        T.copy(X, operand)
        T.gemm(operand, operand, total, clear_accum=True)
        T.copy(T.reshape(swizzled, (SIDE * SIDE,)), Flat[0, :])
        T.copy(T.reshape(operand, (SIDE * SIDE,)), Flat[1, :])
        T.copy(total, Product)


x = np.random.default_rng(116).integers(-9, 10, (SIDE, SIDE)).astype(np.float16)

flat, product = tilelang.compile(square, out_idx=[1, 2])(x)
np.testing.assert_array_equal(flat, [x.ravel()] * 2)
np.testing.assert_array_equal(product, x.astype(np.int32) @ x.astype(np.int32))
print("ok")
