"""A bug on purpose: a tree sum in Hidet Script whose steps have no barrier between them."""

import hidet
import numpy as np
from hidet.lang import attrs, shared_tensor
from hidet.lang.cuda import blockIdx, syncthreads, threadIdx
from hidet.lang.types import f32

ROWS, WIDTH, STEPS = 4, 256, 8

with hidet.script_module() as script_module:

    @hidet.script
    def row_sums(x: f32[ROWS, WIDTH], sums: f32[ROWS]):
        attrs.func_kind = "cuda_kernel"
        attrs.cuda.grid_dim = ROWS
        attrs.cuda.block_dim = WIDTH

        partial = shared_tensor(f32, shape=[WIDTH])
        partial[threadIdx.x] = x[blockIdx.x, threadIdx.x]
        syncthreads()
        for step in range(STEPS):
            half = WIDTH >> (step + 1)
            if threadIdx.x < half:
                partial[threadIdx.x] += partial[threadIdx.x + half]
        if threadIdx.x == 0:
            sums[blockIdx.x] = partial[0]


def main():
    x = np.random.default_rng(0).standard_normal((ROWS, WIDTH)).astype(np.float32)
    sums = hidet.empty([ROWS]).cuda()
    script_module.build()(hidet.asarray(x).cuda(), sums)
    np.testing.assert_allclose(sums.cpu().numpy(), x.sum(axis=1), rtol=1e-4, atol=1e-4)
    print("ok")


if __name__ == "__main__":
    main()
