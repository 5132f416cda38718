"""Attention with an online softmax: two products for each block of keys, and no score matrix in global memory."""

import math

import numpy as np
import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[3], pass_configs={tilelang.PassConfigKey.TL_ENABLE_FAST_MATH: True})
def flash_attention(
    batch=1, heads=2, length=256, dim=64, causal=True, block_Q=64, block_KV=64, stages=2, threads=128, dtype="float16"
):
    shape = (batch, heads, length, dim)
    scale = math.log2(math.e) / math.sqrt(dim)  # for exp2
    masked = causal or length % block_KV != 0

    @T.prim_func
    def attention(
        Q: T.Tensor(shape, dtype), K: T.Tensor(shape, dtype), V: T.Tensor(shape, dtype), Out: T.Tensor(shape, dtype)
    ):
        with T.Kernel(T.ceildiv(length, block_Q), heads, batch, threads=threads) as (block, head, item):
            queries = T.alloc_shared((block_Q, dim), dtype)
            keys = T.alloc_shared((block_KV, dim), dtype)
            values = T.alloc_shared((block_KV, dim), dtype)
            scores = T.alloc_fragment((block_Q, block_KV), "float32")
            weights = T.alloc_fragment((block_Q, block_KV), dtype)
            total = T.alloc_fragment((block_Q, dim), "float32")
            peak = T.alloc_fragment((block_Q,), "float32")
            decay = T.alloc_fragment((block_Q,), "float32")
            mass = T.alloc_fragment((block_Q,), "float32")

            T.copy(Q[item, head, block * block_Q, 0], queries)
            T.fill(peak, -T.infinity("float32"))
            T.clear(mass)
            T.clear(total)

            seen = T.min((block + 1) * block_Q, length) if causal else length
            for k in T.Pipelined(T.ceildiv(seen, block_KV), num_stages=stages):
                T.copy(K[item, head, k * block_KV, 0], keys)
                T.gemm(queries, keys, scores, transpose_B=True, clear_accum=True, policy=T.GemmWarpPolicy.FullRow)
                # Earlier blocks of keys are wholly visible.
                if masked and (k + 1) * block_KV > (block * block_Q + 1 if causal else length):
                    for i, j in T.Parallel(block_Q, block_KV):
                        last = block * block_Q + i if causal else length - 1
                        scores[i, j] = scores[i, j] if k * block_KV + j <= last else -T.infinity("float32")

                T.copy(peak, decay)
                T.reduce_max(scores, peak, dim=1, clear=False)
                for i in T.Parallel(block_Q):
                    decay[i] = T.exp2((decay[i] - peak[i]) * scale)
                    mass[i] *= decay[i]
                for i, j in T.Parallel(block_Q, block_KV):
                    scores[i, j] = T.exp2(scores[i, j] * scale - peak[i] * scale)
                T.reduce_sum(scores, mass, dim=1, clear=False)
                T.copy(scores, weights)
                for i, d in T.Parallel(block_Q, dim):
                    total[i, d] *= decay[i]

                T.copy(V[item, head, k * block_KV, 0], values)
                T.gemm(weights, values, total, policy=T.GemmWarpPolicy.FullRow)

            for i, d in T.Parallel(block_Q, dim):
                total[i, d] /= mass[i]
            T.copy(total, Out[item, head, block * block_Q, 0])

    return attention


def reference(q, k, v, causal=True):
    scores = q.astype(np.float32) @ k.astype(np.float32).swapaxes(-1, -2) / math.sqrt(q.shape[-1])
    if causal:
        scores = np.where(np.tri(q.shape[-2], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v.astype(np.float32)


def main():
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 2, 256, 64)).astype(np.float16)
    np.testing.assert_allclose(flash_attention()(q, k, v), reference(q, k, v), rtol=2e-3, atol=2e-3)
    print("ok")


if __name__ == "__main__":
    main()
