"""With clear=False a reduction into shared memory folds in what the destination held, exactly once."""

import numpy as np
import tilelang
import tilelang.language as T

ROWS, CHUNK, CHUNKS = 16, 64, 3


@tilelang.jit(out_idx=[2, 3])
def build():
    @T.prim_func
    def running_stats(
        Samples: T.Tensor((ROWS, CHUNK * CHUNKS), "float32"),
        Start: T.Tensor((ROWS,), "float32"),
        Total: T.Tensor((ROWS,), "float32"),
        Peak: T.Tensor((ROWS,), "float32"),
    ):
        with T.Kernel(1, threads=128):
            piece = T.alloc_shared((ROWS, CHUNK), "float32")
            total = T.alloc_shared((ROWS,), "float32")
            peak = T.alloc_shared((ROWS,), "float32")
            T.copy(Start, total)
            T.copy(Start, peak)
            for c in T.serial(CHUNKS):
                T.copy(Samples[0, c * CHUNK], piece)
                T.reduce_sum(piece, total, dim=1, clear=False)
                T.reduce_max(piece, peak, dim=1, clear=False)
            T.copy(total, Total)
            T.copy(peak, Peak)

    return running_stats


rng = np.random.default_rng(104)
samples = rng.standard_normal((ROWS, CHUNK * CHUNKS)).astype(np.float32)
start = rng.uniform(1.0, 4.5, ROWS).astype(np.float32)

got_total, got_peak = build()(samples, start)
np.testing.assert_allclose(got_total, start + samples.sum(axis=1, dtype=np.float64), rtol=1e-5, atol=2e-4)
np.testing.assert_array_equal(got_peak, np.maximum(start, samples.max(axis=1)))
print("ok")
