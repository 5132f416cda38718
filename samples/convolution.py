"""A two-dimensional convolution as a matrix product, whose left operand is gathered from the image tile by tile."""

import numpy as np
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[2])
def convolution(
    batch=2, side=14, channels=32, filters=64, window=3, stride=1, pad=1, block_M=64, block_N=64, block_K=32, stages=2
):
    out_side = (side + 2 * pad - window) // stride + 1
    pixels, taps = batch * out_side * out_side, window * window * channels

    @T.prim_func
    def convolve(
        Image: T.Tensor((batch, side, side, channels), "float16"),
        Filter: T.Tensor((window, window, channels, filters), "float16"),
        Out: T.Tensor((batch, out_side, out_side, filters), "float16"),
    ):
        with T.Kernel(T.ceildiv(filters, block_N), T.ceildiv(pixels, block_M), threads=128) as (bx, by):
            filter_rows = T.reshape(Filter, (taps, filters))
            out_rows = T.reshape(Out, (pixels, filters))
            patches = T.alloc_shared((block_M, block_K), "float16")
            weights = T.alloc_shared((block_K, block_N), "float16")
            total = T.alloc_fragment((block_M, block_N), "float32")

            T.clear(total)
            for k in T.Pipelined(T.ceildiv(taps, block_K), num_stages=stages):
                T.im2col(Image, patches, by, k, window, stride, 1, pad)
                T.copy(filter_rows[k * block_K, bx * block_N], weights)
                T.gemm(patches, weights, total)
            T.copy(total, out_rows[by * block_M, bx * block_N])

    return convolve


def main():
    rng = np.random.default_rng(0)
    image = rng.standard_normal((2, 14, 14, 32)).astype(np.float16)
    weights = rng.standard_normal((3, 3, 32, 64)).astype(np.float16)
    padded = np.pad(image.astype(np.float32), ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    expected = np.einsum("nhwcyx,yxcf->nhwf", windows, weights.astype(np.float32))
    np.testing.assert_allclose(convolution()(image, weights), expected, rtol=1e-3, atol=1e-3)
    print("ok")


if __name__ == "__main__":
    main()
