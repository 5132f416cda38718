"""Hidet Script: a float32 GEMM with task mappings, in which each thread keeps a 4x4 block in registers."""

import hidet
import numpy as np
from hidet.lang import attrs, f32, register_tensor, shared_tensor
from hidet.lang.cuda import blockIdx, syncthreads, threadIdx
from hidet.lang.layout import local_layout, row_major
from hidet.lang.mapping import auto_map, spatial

TILE, DEPTH, THREADS = 64, 16, 256


def gemm(rows=200, columns=136, inner=72):
    owners = spatial(4, 2).spatial(4, 8).repeat(4, 4)  # warps, then lanes, then each lane's block

    with hidet.script_module() as module:

        @hidet.script
        def register_gemm(left: f32[rows, inner], right: f32[inner, columns], product: f32[rows, columns]):
            attrs.func_kind = "cuda_kernel"
            attrs.cuda.grid_dim = (columns + TILE - 1) // TILE, (rows + TILE - 1) // TILE
            attrs.cuda.block_dim = THREADS

            left_tile = shared_tensor(f32, [TILE, DEPTH])
            right_tile = shared_tensor(f32, [DEPTH, TILE])
            sums = register_tensor(f32, layout=local_layout(16, 16) * row_major(4, 4))
            for i, j in owners.on(threadIdx.x):
                sums[i, j] = 0.0

            for step in range((inner + DEPTH - 1) // DEPTH):
                left_window = left[blockIdx.y * TILE :, step * DEPTH :]
                right_window = right[step * DEPTH :, blockIdx.x * TILE :]
                for i, k in auto_map(TILE, DEPTH, workers=THREADS).on(threadIdx.x):
                    left_tile[i, k] = left_window.read([i, k], protected=True)
                for k, j in auto_map(DEPTH, TILE, workers=THREADS).on(threadIdx.x):
                    right_tile[k, j] = right_window.read([k, j], protected=True)
                syncthreads()
                for k in range(DEPTH):
                    for i, j in owners.on(threadIdx.x):
                        sums[i, j] += left_tile[i, k] * right_tile[k, j]
                syncthreads()

            result = product[blockIdx.y * TILE :, blockIdx.x * TILE :]
            for i, j in owners.on(threadIdx.x):
                result.write([i, j], sums[i, j], protected=True)

    return module.build()


if __name__ == "__main__":
    left, right = hidet.randn([200, 72], device="cuda"), hidet.randn([72, 136], device="cuda")
    product = hidet.empty([200, 136], device="cuda")
    gemm()(left, right, product)
    expected = left.cpu().numpy().astype(np.float64) @ right.cpu().numpy()
    np.testing.assert_allclose(product.cpu().numpy(), expected, rtol=1e-4, atol=1e-4)
    print("ok")
