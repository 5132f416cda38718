"""Small scripts for the tests of the command line."""

HEAD = """\
import numpy as np
import tilelang
import tilelang.language as T
"""

# Lines 4 to 16 after HEAD.
FACTORY = """\

def make_shift(n, amount=1, dtype="float32"):
    @T.prim_func
    def shift(X: T.Tensor((n,), dtype), Y: T.Tensor((n,), dtype)):
        with T.Kernel(T.ceildiv(n, 32), threads=32) as b:
            tile = T.alloc_shared((32,), dtype)
            T.copy(X[b * 32], tile)
            for i in T.Parallel(32):
                Y[b * 32 + i] = tile[i] + amount

    return shift


"""

CALL = """\
x = np.arange(200, dtype=np.float32)
y = tilelang.compile(make_shift(200), out_idx=[1])(x)
"""

LIBRARY = HEAD + FACTORY
UNCHECKED = LIBRARY + CALL
CHECKED = UNCHECKED + "np.testing.assert_allclose(y, x + 1)\nprint('the script speaks')\n"
