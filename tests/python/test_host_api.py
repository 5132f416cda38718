"""Compiling and calling kernels from Python, as TileLang's host API does."""

import copy
import locale

import numpy as np
import pytest
import tilelang
import tilelang.language as T
import tilelang.testing
from _tilescope import timing
from _tilescope.library import CompileError
from tilelang.autotuner import AutoTuner

X = np.arange(96, dtype=np.float32)


def scaled(n=96, factor=2.0, threads=32):
    @T.prim_func
    def scale(A: T.Tensor((n,), "float"), B: T.Tensor[n, T.float32]):
        with T.Kernel(1, threads=threads):
            for i in T.Parallel(n):
                B[i] = A[i] * factor

    return scale


def test_a_dtype_is_one_object_that_is_also_its_name():
    assert T.dtype("float") is T.dtype(np.float32) is T.dtype(float) is T.float32 is copy.deepcopy(T.float)
    assert T.int8 == "int8" and np.zeros(1, T.int8).dtype == np.int8
    assert (T.bfloat16.bits, T.float8_e4m3.bytes, T.float32x4.bytes) == (16, 1, 16)


def test_a_lazy_function_compiles_once_for_each_set_of_arguments():
    factory = tilelang.jit(out_idx=[-1])(scaled)
    assert factory(96, factor=3.0) is factory(96, factor=3.0)
    assert factory(96, factor=3.0) is not factory(96, factor=4.0)
    np.testing.assert_array_equal(factory(96, factor=3.0)(X), X * 3)


@tilelang.jit
def shifted(A, amount, Bias=None, biased: bool = False):
    rows, columns, pitch = T.const("rows, columns, pitch")
    A: T.StridedTensor[(rows, columns), (pitch, 1), T.float32]
    amount: T.float32
    Bias: T.Tensor((columns,), T.float32)
    assert columns % 4 == 0, "rows come in fours"
    Sum, Turned = T.empty((rows, columns)), T.empty(columns, rows, dtype=T.float32)
    with T.Kernel(1, threads=32):
        for i, j in T.Parallel(rows, columns):
            Sum[i, j] = A[i, j] + amount + (Bias[j] if biased else 0)
            Turned[j, i] = A[i, j]
    return Turned, Sum


def test_an_eager_function_takes_its_sizes_from_its_tensors():
    a = X.reshape(6, 16)[:, :8]
    turned, total = shifted(a, 0.5)
    np.testing.assert_array_equal(turned, a.T)
    np.testing.assert_array_equal(total, a + 0.5)
    np.testing.assert_array_equal(shifted(a, Bias=X[:8], amount=1, biased=True)[1], a + 1 + X[:8])
    assert shifted.compile(rows=6, columns=8, pitch=16) is shifted.compile(a, 7.0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: shifted.compile(rows=6), "size 'columns'"),
        (lambda: shifted(X, 1.0), "'A' must be a tensor with a dimension 1"),
        (lambda: shifted(X.reshape(6, 16)), "argument 'amount'"),
        (lambda: shifted(X.reshape(6, 16), 1.0, baised=True), "'baised'"),
        (lambda: shifted(X.reshape(6, 16), 1.0, amount=2.0), "'amount' twice"),
        (lambda: tilelang.compile(scaled(), out_idx=[2]), "out_idx 2"),
        (lambda: tilelang.compile(scaled), "not a function"),
        (lambda: tilelang.compile(scaled(), target="hip"), "'hip'"),
        (lambda: T.alloc_shared((4,), "int8"), "only be used inside"),
        (lambda: __import__("tilelang.carver.template").carver.template.MatmulTemplate(), "MatmulTemplate"),
    ],
)
def test_a_wrong_call_is_reported_at_the_caller(call, words):
    with pytest.raises(CompileError, match=words) as raised:
        call()
    assert raised.value.diagnostic.span[:2] == (__file__, call.__code__.co_firstlineno)


def test_an_assertion_on_sizes_is_pythons_own():
    with pytest.raises(AssertionError, match="fours"):
        shifted(X.reshape(16, 6), 0.0)


def test_a_dynamic_size_is_solved_for():
    count = T.dynamic("count")

    @T.prim_func
    def differences(Offsets: T.Tensor((count + 1,), "float32"), Out: T.Tensor((count,), "float32")):
        with T.Kernel(T.ceildiv(count, 32), threads=32) as block:
            for i in T.Parallel(32):
                Out[block * 32 + i] = Offsets[block * 32 + i + 1] - Offsets[block * 32 + i] + count

    kernel = tilelang.compile(differences, out_idx=1)
    for size in (5, 70):
        np.testing.assert_array_equal(kernel(X[:size] ** 2), np.diff(X[:size] ** 2) + size - 1)


def test_pass_configs_become_options_and_clear_implicit_rules():
    keys = tilelang.PassConfigKey
    configs = {keys.TL_DISABLE_THREAD_STORAGE_SYNC: True, "tl.disable_tma_lower": True, keys.TL_DISABLE_FAST_MATH: True}
    text = scaled().script(pass_configs=configs)
    assert "disable_tma=1" in text and "implicit_guards" in text
    assert "implicit_ordering" not in text and "fast_math" not in text
    assert "fast_math=1" in scaled().script(flags=["--use_fast_math"])
    assert "implicit_guards" not in scaled().script(pass_configs={keys.TL_DISABLE_SAFE_MEMORY_ACCESS: True})


def test_without_tuning_the_first_configuration_that_compiles_is_taken(monkeypatch):
    monkeypatch.setattr(timing, "can_measure", lambda: False)
    tuned = tilelang.autotune(configs=[{"threads": 4096}, {"threads": 64}, {"threads": 32}])(tilelang.jit(scaled))
    assert tuned(96).config == {"threads": 64}
    assert "threads=128" in tuned(96, threads=128).prim_func.script()
    with pytest.raises(CompileError, match="4096"):
        tilelang.autotune(configs=[{"threads": 4096}, {"threads": 0}])(tilelang.jit(scaled))(96)


def test_arguments_that_look_alike_get_kernels_of_their_own():
    tuned = tilelang.autotune(configs=[{"threads": 32}])(tilelang.jit(scaled))
    assert [tuned(np.int64(n)).params[0].shape for n in (32, 64)] == [[32], [64]]
    factory = tilelang.jit(scaled)
    assert factory(96, 0.0) is not factory(96, -0.0)

    @tilelang.jit
    def by_table(table):
        return scaled(int(table[1000]))

    tables = [np.where(np.arange(2000) == 1000, n, 0) for n in (32, 64)]
    assert [by_table(table).params[0].shape for table in tables] == [[32], [64]]


def test_a_functions_attributes_state_its_outputs_and_options():
    stated = scaled().with_attr("tilelang_out_idx", [-1]).with_attr("tilelang_compile_flags", ["--use_fast_math"])
    np.testing.assert_array_equal(tilelang.compile(stated)(X), X * 2)
    assert "fast_math=1" in stated.script()


def test_a_float_argument_does_not_depend_on_the_locale():
    before = locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "de_DE.UTF-8")
    except locale.Error:
        pytest.skip("needs the locale de_DE.UTF-8")
    try:
        assert shifted(np.zeros((1, 4), np.float32), 0.25)[1].tolist() == [[0.25] * 4]
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)


def test_tuning_takes_the_fastest_configuration(monkeypatch):
    times = iter([3.0, 1.0, 2.0])
    monkeypatch.setattr(timing, "can_measure", lambda: True)
    monkeypatch.setattr(timing, "benchmark", lambda function, warmup, repeat: [next(times)])
    tuner = AutoTuner.from_kernel(scaled, configs={"threads": [32, 64, 96]}).set_compile_args(out_idx=[1])
    result = tuner.set_profile_args(supply_prog=lambda params: [X]).run()
    assert (result.config, result.latency) == ({"threads": 64}, 1.0)


def test_the_profiler_compares_with_a_reference():
    profiler = tilelang.cache.cached(scaled(), [1], execution_backend="cython").get_profiler()
    profiler.assert_allclose(lambda a: a * 2)
    with pytest.raises(AssertionError, match="of 96 elements differ"):
        profiler.assert_allclose(lambda a: a * 3)


def test_a_requirement_that_the_device_does_not_meet_skips_the_test():
    def marks(requirement):
        @requirement
        def test():
            pass

        return [mark.name for mark in getattr(test, "pytestmark", [])]

    assert marks(tilelang.testing.requires_cuda_compute_version_ge(8, 0)) == []
    assert marks(tilelang.testing.requires_cuda_compute_version_lt(7, 0)) == ["skip"]
    assert marks(tilelang.testing.requires_package("no_such_package")) == ["skip"]


def test_submodules_are_attributes_after_a_plain_import():
    assert tilelang.contrib.nvcc.parse_compute_version(tilelang.contrib.nvcc.get_target_compute_version()) >= (8, 0)
    assert tilelang.carver.arch.driver.get_num_sms() > 0
