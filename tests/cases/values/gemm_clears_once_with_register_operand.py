"""With its second operand in registers, a gemm with clear_accum=True drops the old sum and keeps all of K."""

import numpy as np
import tilelang
import tilelang.language as T

M, N, K = 64, 32, 64


@tilelang.jit(out_idx=[2])
def build():
    @T.prim_func
    def project(
        Tokens: T.Tensor((M, K), "float16"),
        Basis: T.Tensor((K, N), "float16"),
        Coords: T.Tensor((M, N), "float32"),
    ):
        with T.Kernel(1, threads=128):
            left = T.alloc_shared((M, K), "float16")
            right = T.alloc_fragment((K, N), "float16")
            product = T.alloc_fragment((M, N), "float32")
            T.copy(Tokens, left)
            T.copy(Basis, right)
            T.fill(product, 250.0)
            T.gemm(left, right, product, clear_accum=True)
            T.copy(product, Coords)

    return project


rng = np.random.default_rng(113)
tokens = rng.standard_normal((M, K)).astype(np.float16)
basis = rng.standard_normal((K, N)).astype(np.float16)

got = build()(tokens, basis)
np.testing.assert_allclose(got, tokens.astype(np.float64) @ basis.astype(np.float64), rtol=1e-3, atol=2e-3)
print("ok")
