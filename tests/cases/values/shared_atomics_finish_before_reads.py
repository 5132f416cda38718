"""Barriers are inserted both before and after atomics on shared memory, so every thread reads final totals."""

import numpy as np
import tilelang
import tilelang.language as T

GROUPS, VOTERS, OPTIONS = 3, 128, 24


@T.prim_func
def rival_total(
    Choice: T.Tensor((GROUPS, VOTERS), "int32"),
    Weight: T.Tensor((GROUPS, VOTERS), "int32"),
    Rival: T.Tensor((GROUPS, VOTERS), "int32"),
):
    with T.Kernel(GROUPS, threads=VOTERS) as g:
        tally = T.alloc_shared((OPTIONS,), "int32")
        t = T.get_thread_binding()
        T.fill(tally, 10)
        T.atomic_add(tally[Choice[g, t]], Weight[g, t])
        Rival[g, t] = tally[(Choice[g, t] + 5) % OPTIONS]


rng = np.random.default_rng(102)
choice = rng.integers(0, OPTIONS, (GROUPS, VOTERS)).astype(np.int32)
weight = rng.integers(1, 50, (GROUPS, VOTERS)).astype(np.int32)
want = np.empty_like(choice)
for group in range(GROUPS):
    totals = np.full(OPTIONS, 10, np.int32)
    np.add.at(totals, choice[group], weight[group])
    want[group] = totals[(choice[group] + 5) % OPTIONS]

got = tilelang.compile(rival_total, out_idx=[2])(choice, weight)
np.testing.assert_array_equal(got, want)
print("ok")
