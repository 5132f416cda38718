"""What a call may pass: it is refused by name, or gives the right values."""

import numpy as np
import pytest
import tilelang
import tilelang.language as T


@pytest.fixture(scope="module")
def add():
    n, step = T.dynamic("n"), T.dynamic("step")

    @T.prim_func
    def add(X: T.StridedTensor((n,), (step,), "float32"), Y: T.Tensor((n,), "float32"), amount: T.int32):
        with T.Kernel(1, threads=32):
            for i in T.serial(n):
                if T.get_thread_binding() == 0:
                    Y[i] = 1
                    Y[i] = X[i] + amount

    return add


@pytest.fixture(scope="module")
def kernel(add):
    return tilelang.compile(add)


class Foreign:
    """An array of some other library."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def from_dlpack(array):
    return Foreign(np.from_dlpack(array))


def floats(count=8):
    return np.arange(count, dtype=np.float32)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((floats().astype(np.float64), floats(), 1), "'X' holds float32, but the call passes a tensor of float64"),
        ((floats().astype(">f4"), floats(), 1), "no tensors of >f4, but the call's 'X' is one"),
        ((floats(), floats(9), 1), r"'Y' has shape \(n,\), here \(8,\), but the call passes a tensor of shape \(9,\)"),
        ((floats(), floats(16)[::2], 1), r"'Y' has strides \(1,\), but the call passes a tensor with strides \(2,\)"),
        ((floats()[::-1], floats(), 1), "no negative strides, but the call's 'X'"),
        ((np.zeros(8, "f4,i2")["f0"], floats(), 1), r"'X' has strides of \(6,\) bytes, which are not whole elements"),
        ((floats(), read_only(floats()), 1), "writes 'Y', but the call's array is read-only"),
        ((floats(), Foreign(read_only(floats())), 1), "writes 'Y', but the call's array is read-only"),
        ((Foreign(floats().astype(">f4")), floats(), 1), "'X' cannot be taken by DLPack"),
        (([0.0] * 8, floats(), 1), "'X' takes a tensor, not list"),
        (((both := floats(9))[1:], both[:-1], 1), "'X' shares memory with 'Y', so it must start at a multiple of 16"),
        ((floats(), floats(), 1.5), "'amount' is a scalar of type int32, not 1.5"),
        ((floats(), floats(), 1 << 31), "2147483648 does not fit 'amount'"),
        ((floats(), floats(), (1 << 64) - 1), "18446744073709551615 does not fit 'amount'"),
        ((floats(), floats(), 1 << 70), "does not fit 'amount'"),
    ],
)
def test_an_argument_that_does_not_fit_is_named(kernel, arguments, message):
    with pytest.raises(RuntimeError, match=message):
        kernel(*arguments)


@pytest.mark.parametrize(
    "x",
    [floats(9)[1:], floats(25)[1::3], np.broadcast_to(floats()[3:4], 8), read_only(floats()), floats(0)],
    ids=["misaligned", "strided", "broadcast", "read-only", "empty"],
)
def test_views_give_the_right_values(kernel, x):
    y = np.full(len(x) + 2, -1, np.float32)
    kernel(x, y[1:-1], 2)
    assert y.tolist() == [-1, *(x + 2), -1]


def test_a_misaligned_tensor_that_is_passed_twice_stays_one(kernel):
    x = floats(9)
    kernel(x[1:], x[1:], 2)
    assert x.tolist() == [0] + [3] * 8


def test_dlpack_arrays_are_used_in_place_and_results_are_of_their_library(add, kernel):
    y = floats()
    kernel(Foreign(floats()), Foreign(y), 2)
    assert y.tolist() == (floats() + 2).tolist()
    result = tilelang.compile(add, out_idx=[1])(Foreign(floats()), 3)
    assert result.array.tolist() == (floats() + 3).tolist()


def test_tma_reads_zeros_from_an_empty_tensor_and_writes_nothing_to_one():
    rows, kept = T.dynamic("rows"), T.dynamic("kept")

    @T.prim_func
    def square(X: T.Tensor((rows, 64), "float16"), Y: T.Tensor((kept, 64), "float16")):
        with T.Kernel(1, threads=128):
            tile, total = T.alloc_shared((64, 64), "float16"), T.alloc_fragment((64, 64), "float32")
            T.fill(total, 1)
            for step in T.Pipelined(4, num_stages=2):
                T.copy(X[step * 64, 0], tile)
                T.gemm(tile, tile, total)
            T.copy(total, tile)
            T.copy(tile, Y[0, 0])

    kernel = tilelang.compile(square)
    empty, y = np.zeros((0, 64), np.float16), np.zeros((64, 64), np.float16)
    kernel(empty, empty)
    kernel(empty, y)
    assert (y == 1).all()
