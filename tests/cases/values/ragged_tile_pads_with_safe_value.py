"""A tile copy that runs past the tensor pads with the annotated safe value, not with zero."""

import numpy as np
import tilelang
import tilelang.language as T

SHOPS, ITEMS = 37, 45
TILE_R, TILE_C = 16, 64


@T.prim_func
def cheapest(Price: T.Tensor((SHOPS, ITEMS), "float32"), Best: T.Tensor((SHOPS,), "float32")):
    with T.Kernel(T.ceildiv(SHOPS, TILE_R), threads=128) as b:
        sheet = T.alloc_shared((TILE_R, TILE_C), "float32")
        low = T.alloc_fragment((TILE_R,), "float32")
        T.annotate_safe_value({Price: T.float32(5000.0)})
        T.copy(Price[b * TILE_R, 0], sheet)
        T.reduce_min(sheet, low, dim=1)
        T.copy(low, Best[b * TILE_R])


rng = np.random.default_rng(106)
price = rng.uniform(3.0, 80.0, (SHOPS, ITEMS)).astype(np.float32)

got = tilelang.compile(cheapest, out_idx=[1])(price)
np.testing.assert_array_equal(got, price.min(axis=1))
print("ok")
