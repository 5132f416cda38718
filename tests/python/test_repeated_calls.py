"""A call like an earlier one takes a short way, which must notice everything that differs."""

import numpy as np
import pytest
import tilelang
import tilelang.language as T


@tilelang.jit
def scaled(A, factor: T.float32, shift: T.int32, power=1):
    count = T.const("count")
    A: T.Tensor((count,), "float32")
    Out = T.empty((count,), "float32")
    with T.Kernel(1, threads=32):
        for i in T.Parallel(count):
            Out[i] = A[i] * factor * power + shift
    return Out


@T.prim_func
def parts(
    Sum: T.Tensor((64,), "float32"),
    A: T.Tensor((64,), "float32"),
    sign: T.float32,
    Signed: T.Tensor((64,), "float32"),
    B: T.Tensor((64,), "float32"),
):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(64):
            Sum[i] = A[i] + B[i]
            Signed[i] = A[i] * sign


def test_eager_calls_that_differ_in_one_thing():
    for count, factor, shift, power in [
        (8, 2.0, 1, 1),
        (8, 3.0, 1, 1),
        (4, 3.0, 1, 1),
        (4, 3.0, 2, 1),
        (4, 3.0, 2, 5),
    ] * 2:
        a = np.arange(count, dtype=np.float32)
        np.testing.assert_array_equal(scaled(a, factor, shift, power), a * factor * power + shift)
        np.testing.assert_array_equal(scaled(a, shift=shift, factor=factor), a * factor + shift)
        np.testing.assert_array_equal(scaled(a, factor=factor, shift=shift), a * factor + shift)


def test_calls_on_the_gpu_with_new_memory_scalars_and_alignment(gpu):
    import torch

    kernel = tilelang.compile(parts, out_idx=[0, 3])
    for sign, start in [(0.0, 0)] * 4 + [(-0.0, 0)] * 4 + [(0.0, 1), (2, 0)] * 4:
        a, b = torch.rand(65, device="cuda")[start:][:64] + 1, torch.rand(65, device="cuda")[start:][:64]
        total, signed = kernel(a, sign, b)
        assert torch.equal(total, a + b)
        assert torch.equal(signed.view(torch.int32), (a * sign).view(torch.int32))
    with pytest.raises(RuntimeError, match="float16"):
        kernel(a.half(), 0.0, b)


def test_grid_syncs_on_several_streams_do_not_count_each_others_blocks(gpu):
    torch = pytest.importorskip("torch")
    rounds = 2000

    @T.prim_func
    def relay(Count: T.Tensor((1,), "int32")):
        with T.Kernel(4, threads=32) as block:
            for turn in T.serial(rounds):
                if block == turn % 4 and T.get_thread_binding() == 0:
                    Count[0] += 1
                T.sync_grid()

    kernel = tilelang.compile(relay)
    counts = [torch.zeros(1, dtype=torch.int32, device="cuda") for _ in range(4)]
    streams = [torch.cuda.Stream() for _ in counts]
    kernel(torch.zeros_like(counts[0]))  # a first call waits for the GPU
    for count, stream in zip(counts, streams, strict=True):
        with torch.cuda.stream(stream):
            kernel(count)
    torch.cuda.synchronize()
    assert [count.item() for count in counts] == [rounds] * len(counts)
