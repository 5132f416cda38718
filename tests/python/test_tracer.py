"""What Python's statements mean inside a kernel, and how mistakes in them are reported."""

import linecache
import runpy

import numpy as np
import pytest
import tilelang
import tilelang.language as T
from _tilescope.library import CompileError

Ints = T.Tensor((32,), "int32")
LANES = np.arange(32, dtype=np.int32)


def run(function, *inputs):
    """With no input to follow, the output is on the GPU if there is one and any test has imported torch."""
    return np.array(tilelang.compile(function, out_idx=-1)(*inputs).tolist())


def test_a_binding_keeps_the_value_that_it_was_given():
    @T.prim_func
    def kernel(X: Ints, Out: T.Tensor((4, 32), "int32")):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            cell = T.alloc_local((1,), "int32")
            a, b = T.alloc_var("int32", 5), T.alloc_var("int32")
            cell[0] = X[t]
            loaded = cell[0]
            copied = a
            cell[0] = -1
            a, b = b, a + t
            Out[0, t], Out[1, t], Out[2, t], Out[3, t] = loaded, copied, a, b

    np.testing.assert_array_equal(run(kernel, LANES), [LANES, [5] * 32, [0] * 32, LANES + 5])


def test_a_named_expression_binds_too_and_a_variable_takes_numpys_scalars():
    @T.prim_func
    def kernel(X: Ints, Out: Ints):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            large = T.alloc_var("bool")
            if (before := X[t]) > 9:
                X[t] = 0
                large = np.True_
            Out[t] = before if large else -1

    np.testing.assert_array_equal(run(kernel, LANES.copy()), np.where(LANES > 9, LANES, -1))


def test_a_slice_keeps_the_corner_that_it_was_given():
    @T.prim_func
    def kernel(X: Ints, Out: T.Tensor((2, 4), "int32")):
        with T.Kernel(1, threads=32):
            start = T.alloc_var("int32", 2)
            part = X[start : start + 4]
            start = 20
            T.copy(part, Out[0, :])
            for row in T.Parallel(1):
                below = row + 1
                for i in T.Parallel(4):
                    Out[below, i] = X[start + i]

    np.testing.assert_array_equal(run(kernel, LANES), [[2, 3, 4, 5], [20, 21, 22, 23]])


def test_slices_swap():
    @T.prim_func
    def kernel(X: T.Tensor((8,), "int32")):
        with T.Kernel(1, threads=1):
            X[0:4], X[4:8] = X[4:8], X[0:4]

    x = LANES[:8].copy()
    tilelang.compile(kernel)(x)
    assert x.tolist() == [4, 5, 6, 7, 0, 1, 2, 3]


def test_loops_branches_and_jumps_happen_at_run_time():
    @T.prim_func
    def kernel(X: Ints, Out: Ints):
        with T.Kernel(1, threads=32) as (block,):
            t = T.get_thread_binding()
            total = T.alloc_var("int32")
            for i in range(X[t], -4, -3):
                if i == 7:
                    continue
                elif 0 < i < 3 and not t % 2:
                    break
                total += i if i > 0 or t > 20 else 100
            while total > 50:
                total //= 2
            Out[t] = total + block

    def expected(t):
        total = 0
        for i in range(t, -4, -3):
            if i == 7:
                continue
            if 0 < i < 3 and not t % 2:
                break
            total += i if i > 0 or t > 20 else 100
        while total > 50:
            total //= 2
        return total

    np.testing.assert_array_equal(run(kernel, LANES), [expected(t) for t in range(32)])


def test_a_python_condition_picks_one_branch_and_opens_no_scope():
    def build(doubled):
        @T.prim_func
        def kernel(X: Ints, Out: Ints):
            with T.Kernel(1, threads=32):
                for i in T.Parallel(32):
                    if doubled:
                        value = X[i] * 2
                    else:
                        value = T.no_such_operation(X[i])
                    Out[i] = value + X[-1]

        return kernel

    np.testing.assert_array_equal(run(build(True), LANES), LANES * 2 + 31)


def test_an_atomic_in_a_lazy_operand_runs_only_when_it_is_reached():
    @T.prim_func
    def kernel(Count: T.Tensor((4,), "int32")):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            first = T.if_then_else(t < 5, T.atomic_add(Count[0], 1, return_prev=True), 0)
            if t < 9 and T.atomic_add(Count[1], 1, return_prev=True) >= 0:
                T.atomic_add(Count[2], 1)
            if t == 0:
                while T.atomic_add(Count[3], 1, return_prev=True) < 6:
                    pass

    counts = np.zeros(4, np.int32)
    tilelang.compile(kernel)(counts)
    np.testing.assert_array_equal(counts, [5, 9, 9, 7])


def test_the_middle_of_a_chain_of_comparisons_is_evaluated_once():
    @T.prim_func
    def kernel(Count: T.Tensor((2,), "int32")):
        with T.Kernel(1, threads=32):
            if 0 <= T.atomic_add(Count[0], 1, return_prev=True) < 10 < 11:
                T.atomic_add(Count[1], 1)

    counts = np.zeros(2, np.int32)
    tilelang.compile(kernel)(counts)
    assert counts.tolist() == [32, 10]


def test_a_loop_over_pythons_own_values_is_unrolled_and_its_target_is_a_new_name():
    @T.prim_func
    def kernel(X: Ints, /, Out: T.Tensor((3, 32), "int32")):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            i = T.alloc_var("int32", 7)
            kept = [i]
            for i in range(2):
                for row, factor in enumerate([3, 5, None]):
                    if factor is None:
                        break
                    Out[row, t] = X[t] * factor + i
            Out[2, t] = kept[0]

    np.testing.assert_array_equal(run(kernel, LANES), [LANES * 3 + 1, LANES * 5 + 1, [7] * 32])


def test_macros_take_scalars_by_value_and_references_by_reference():
    @T.macro
    def add_square(target: T.Ref, value):
        value += 1
        target += value * value
        return value

    @T.prim_func
    def kernel(X: Ints, Out: Ints):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            held = T.alloc_var("int32", init=X[t])
            Out[t] = 0
            returned = add_square(Out[t], held)
            add_square(held, 2)
            Out[t] += held + returned

    np.testing.assert_array_equal(run(kernel, LANES), (LANES + 1) ** 2 + LANES + 9 + LANES + 1)


def test_a_loop_outside_the_launch_makes_several_launches():
    @T.prim_func
    def kernel(X: Ints):
        for step in range(1, 4):
            with T.Kernel(1, threads=32):
                for i in T.Parallel(32):
                    X[i] = X[i] * 2 + step

    values = LANES.copy()
    tilelang.compile(kernel)(values)
    np.testing.assert_array_equal(values, LANES * 8 + 11)


def test_a_condition_on_the_thread_gives_tile_operations_to_the_threads_that_enter():
    @T.prim_func
    def kernel(X: T.Tensor((64,), "int32"), Out: T.Tensor((3, 64), "int32")):
        with T.Kernel(1, threads=96):
            warp = T.get_thread_binding() // 32
            if warp == 1:
                T.copy(X, Out[warp, :])
            elif warp == 0:
                T.fill(Out[0, :], 7)
            else:
                for i in T.Parallel(64):
                    Out[2, i] = -X[i]

    assert all(f"threads({first}, {first + 32})" in kernel.script() for first in (0, 32, 64))
    x = np.arange(64, dtype=np.int32)
    np.testing.assert_array_equal(run(kernel, x), [[7] * 64, x, -x])


HEADER = """\
import tilelang.language as T
@T.macro
def helper(X):
    X[0] = 1
@T.prim_func
def kernel(X: T.Tensor((8, 8), "float32"), I: T.Tensor((8,), "int32")):
    with T.Kernel(1, threads=32):
        S = T.alloc_shared((4, 4), "float32")
"""


@pytest.mark.parametrize(
    ("body", "place", "kind", "words"),
    [
        ("T.cpy(X, S)", (9, 9), "unsupported", ["T.cpy", "T.copy?"]),
        ("T.copy(X, S)", (9, 9), "shape", ["(8, 8) of 'X'", "(4, 4) of 'S'"]),
        ("T.copy(X[0:6, 0:4], S)", (9, 9), "shape", ["(6, 4)", "(4, 4)"]),
        ("T.copy(X[0, 0], S, fast=True)", (9, 9), "type", ["'fast'"]),
        ("T.reduce_sum(S, I, dim=1)", (9, 9), "shape", ["(4,)", "(8,)"]),
        ("é = 1; I[0] = I[1] / I[2]", (9, 16), "type", ["'/'", "I[1]"]),
        ("I[0] = missing", (9, 9), "name", ["'missing'"]),
        ("I[0] = 1 if I[1] in (1, 2) else 0", (9, 9), "type", ["I[1] == 1", "run time"]),
        ("T.alloc_shared((2**40, 2**40), 'int8')", (9, 9), "shared-memory-limit", ["1099511627776"]),
        ("T.alloc_barrier(0)", (9, 9), "shape", ["arrivals, not 0"]),
        ("I[0] = max(I[1], 2)", (9, 9), "type", ["run time"]),
        ("S = T.alloc_shared((I[0],), 'float32')", (9, 9), "shape", ["I[0]"]),
        ("S = T.alloc_shared((4,), 'flaot32')", (9, 9), "type", ["'flaot32'"]),
        ("for i in I[0]:\n    pass", (9, 9), "type", ["I[0] is a number"]),
        ("for i in [1, 2]:\n    if I[i] > 0:\n        break", (11, 17), "unsupported", ["'break'"]),
        ("B = S\nif I[0] > 0:\n    B = X\nB[0, 0] = 1", (12, 9), "scope", ["'B'", "condition"]),
        ("a, b = I[1], I[2]\nif a > 0:\n    x = a\nelse:\n    x = b\nI[0] = x", (14, 9), "scope", ["'x'"]),
        ("x, y = I[1], I[2]\nif x > 0:\n    x = y\nelse:\n    I[0] = x", (13, 13), "scope", ["'x'"]),
        ("I[0] = I[1] > 0 and (x := I[2]) > 0", (9, 9), "unsupported", ["':='"]),
        ("T.Tensor((4,), dtpye='int8')", (9, 9), "type", ["'dtpye'"]),
        ("T.alloc_var('int32', scope='shared')", (9, 9), "unsupported", ["'shared'"]),
        ("T.decl_buffer((64,), 'int4', data=S)", (9, 9), "unsupported", ["viewed as int4"]),
        ("T.round(X[0, 0], 'down')", (9, 9), "type", ["'down'"]),
        ("T.cast(X[0, 0], 'float16', round='rz')", (9, 9), "unsupported", ["nearest"]),
        ("T.use_swizzle(8, order='rows')", (9, 9), "type", ["'rows'"]),
        ("T.sync_threads(arrive_count=16)", (9, 9), "type", ["barrier_id"]),
        ("T.rng_rand_float(dist='gauss')", (9, 9), "type", ["'gauss'"]),
        ("for i in range(2):\n    x = I[i]\nI[0] = x", (11, 9), "scope", ["'x'"]),
        ("for i in T.Parallel(4):\n    T.clear(S)", (10, 13), "unsupported", ["parallel"]),
        ("T.call_extern('int32', 'decode', I[0])", (9, 9), "unsupported", ["'decode'"]),
        ("I[0] = T.nextafter(T.float16(I[0]), T.float16(9))", (9, 9), "unsupported", ["nextafter", "float16"]),
        ("T.annotate_layout({S: lambda i, j: (i // 2, j)})", (9, 9), "shape", ["(0, 0)", "(1, 0)"]),
        ("helper(X)", (4, 5), "shape", ["2 indices", ":9:9: note: in the macro 'helper'"]),
    ],
)
def test_a_mistake_is_reported_with_its_place_and_its_values(tmp_path, body, place, kind, words):
    path = tmp_path / "mistake.py"
    path.write_text(HEADER + "".join(f"        {line}\n" for line in body.splitlines()), encoding="utf-8")
    with pytest.raises(CompileError) as raised:
        runpy.run_path(str(path))
    assert str(raised.value).startswith(f"{path}:{place[0]}:{place[1]}: error: [{kind}]")
    assert all(word in str(raised.value) for word in words), raised.value


AWKWARD = """\
from __future__ import annotations
import tilelang.language as T
def build(größe):
\t@T.prim_func
\tdef ядро(出力: T.Tensor((größe,), T.int32)):
\t\t'''A string that
leaves its indentation.'''
\t\twith T.Kernel(1, threads=32):
\t\t\tfor α in T.Parallel(32):
\t\t\t\t出力[α] = α * 3
\treturn ядро
"""


def test_a_byte_order_mark_crlf_tabs_and_any_names_work_as_in_python(tmp_path):
    path = tmp_path / "awkward.py"
    path.write_bytes(AWKWARD.replace("\n", "\r\n").encode("utf-8-sig"))
    np.testing.assert_array_equal(run(runpy.run_path(str(path))["build"](32)), LANES * 3)


def test_source_that_is_in_no_file_is_traced_from_the_line_cache():
    linecache.cache["<cell>"] = (len(AWKWARD), None, AWKWARD.splitlines(keepends=True), "<cell>")
    names = {}
    exec(compile(AWKWARD, "<cell>", "exec"), names)
    assert '# file "<cell>"' in names["build"](32).script()


def test_text_at_the_left_margin_does_not_end_a_kernel():
    # fmt: off
    @T.prim_func
    def kernel(Out: Ints):
        with T.Kernel(1, threads=32):
            """A note
that starts in the first column."""
    # So does this one.
            Out[T.get_thread_binding()] = (3 +
    4)
    # fmt: on

    assert run(kernel).tolist() == [7] * 32
