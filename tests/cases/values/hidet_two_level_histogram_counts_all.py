"""A histogram built with shared and then global atomics, with a barrier after each phase, counts every item."""

import hidet
import numpy as np
from hidet.lang import attrs, shared_tensor
from hidet.lang.cuda import atomic_add, blockIdx, syncthreads, threadIdx
from hidet.lang.types import i32

ITEMS, BUCKETS, THREADS, BLOCKS = 700, 20, 96, 3

with hidet.script_module() as script_module:

    @hidet.script
    def histogram(keys: i32[ITEMS], counts: i32[BUCKETS]):
        attrs.func_kind = "cuda_kernel"
        attrs.cuda.grid_dim = BLOCKS
        attrs.cuda.block_dim = THREADS

        partial = shared_tensor(i32, shape=[BUCKETS])
        if threadIdx.x < BUCKETS:
            partial[threadIdx.x] = 0
        syncthreads()
        for sweep in range(3):
            pos = (sweep * BLOCKS + blockIdx.x) * THREADS + threadIdx.x
            if pos < ITEMS:
                atomic_add(~partial[keys[pos]], 1)
        syncthreads()
        if threadIdx.x < BUCKETS:
            atomic_add(~counts[threadIdx.x], partial[threadIdx.x])


rng = np.random.default_rng(112)
host_keys = rng.integers(0, BUCKETS, ITEMS).astype(np.int32)
device_counts = hidet.asarray(np.zeros(BUCKETS, np.int32)).cuda()

script_module.build()(hidet.asarray(host_keys).cuda(), device_counts)
np.testing.assert_array_equal(device_counts.cpu().numpy(), np.bincount(host_keys, minlength=BUCKETS))
print("ok")
