"""samples/flash_attention.py beside cuDNN and FlashAttention-2, both through torch, in float16."""

from functools import partial

import torch
from gpu_timing import microseconds, random_halves, sample, using_gpu
from torch.nn.attention import SDPBackend, sdpa_kernel

BATCH, HEADS, LENGTH, DIM = 4, 16, 4096, 128

# block_Q, block_KV, stages, threads
CONFIGURATIONS = [(128, 128, 2, 256), (64, 64, 2, 128)]


def attend(backend, q, k, v, causal):
    with sdpa_kernel(backend):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)


def main():
    q, k, v = (random_halves(BATCH, HEADS, LENGTH, DIM) for _ in range(3))
    print("| Causal | Tile | Stages | Threads | µs | TFLOP/s | Share of cuDNN | Of FlashAttention-2 |")
    print("|---|---|---|---|---|---|---|---|")
    for causal in (False, True):
        flops = (2 if causal else 4) * BATCH * HEADS * LENGTH**2 * DIM
        baselines = [
            partial(attend, backend, q, k, v, causal)
            for backend in (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION)
        ]
        for queries, keys, stages, threads in CONFIGURATIONS:
            kernel = sample("flash_attention")(BATCH, HEADS, LENGTH, DIM, causal, queries, keys, stages, threads)
            with using_gpu(alone=False):
                expected = attend(SDPBackend.EFFICIENT_ATTENTION, q.float(), k.float(), v.float(), causal)
                torch.testing.assert_close(kernel(q, k, v).float(), expected, rtol=2e-3, atol=2e-3)
            with using_gpu(alone=True):
                ours, cudnn, flash = microseconds(partial(kernel, q, k, v), *baselines)
            print(
                f"| {'yes' if causal else 'no'} | {queries}×{keys} | {stages} | {threads} | {ours} "
                f"| {flops / ours / 1e6:.0f} | {cudnn / ours:.2f} | {flash / ours:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
