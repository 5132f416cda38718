"""The operations of the language, each against NumPy."""

import numpy as np
import pytest
import tilelang
import tilelang.language as T
from tilelang.cuda.intrinsics import TensorCoreIntrinEmitter, make_mma_swizzle_layout

rng = np.random.default_rng(3)


def run(function, *inputs, outputs=-1):
    return tilelang.compile(function, out_idx=outputs)(*inputs)


def apply_each(functions, x, out_dtype):
    """Row n holds functions[n] of each element."""

    def store_all(Out, i, value):
        for row, function in enumerate(functions):
            Out[row, i] = function(value)

    @T.prim_func
    def kernel(X: T.Tensor(x.shape, x.dtype), Out: T.Tensor((len(functions), len(x)), out_dtype)):
        with T.Kernel(1, threads=len(x)):
            t = T.get_thread_binding()
            store_all(Out, t, X[t])

    return run(kernel, x)


def check_each(pairs, x, out_dtype, rtol=0):
    got = apply_each([traced for traced, _ in pairs], x, out_dtype)
    for row, (_, reference) in enumerate(pairs):
        np.testing.assert_allclose(got[row], np.broadcast_to(reference(x), x.shape), rtol=rtol, err_msg=f"row {row}")


def truncated_half(x):
    return (x.view(np.int32) & ~0x1FFF).view(np.float32)


def test_float_functions():
    pairs = [
        (T.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
        (T.round, np.round),
        (lambda x: T.round(x, "ties-away-from-zero"), lambda x: np.trunc(x + np.copysign(0.5, x))),
        (lambda x: x**3, lambda x: x**3),
        (lambda x: T.pow(abs(x), 1.5), lambda x: abs(x) ** 1.5),
        (lambda x: x // 0.75, lambda x: x // 0.75),
        (lambda x: x % 0.75, lambda x: x % 0.75),
        (lambda x: T.clamp(x, -1, 2), lambda x: x.clip(-1, 2)),
        (lambda x: T.call_extern("float32", "tanhf", x), np.tanh),
        (lambda x: T.call_extern("float32", "expf", T.float16(x)), np.exp),
        (lambda x: T.call_extern("float32", "__float2half", x / 3), lambda x: (x / 3).astype(np.float16)),
        (lambda x: T.Select(false_value=1.0, true_value=x, condition=x > 2), lambda x: np.where(x > 2, x, 1)),
        (lambda x: T.round(x, None), np.round),
        (lambda x: T.cast(x, "int8"), np.trunc),
        (lambda x: T.call_extern("float16", "__float2half_rz", x * 0.9999), lambda x: truncated_half(x * 0.9999)),
        (lambda x: T.extract_lane(T.abs2(T.float16x2(x + 1, x)), 1), np.abs),
        (lambda x: T.reinterpret(T.bfloat16x2(0, x), "float32"), lambda x: x),
        (lambda x: T.max_value("float16") + T.min_value("float8_e4m3").astype("float32"), lambda x: 65504 - 448),
    ]
    check_each(pairs, np.arange(-16, 16, dtype=np.float32) / 4, "float32", rtol=1e-6)


def test_a_literal_keeps_its_digits_beside_a_float64():
    check_each([(lambda x: x * 0.1, lambda x: x * 0.1), (lambda x: 0.1, lambda x: 0.1)], rng.random(32), "float64")


def test_narrow_integers_widen_beside_a_literal():
    pairs = [
        (lambda x: x << 4, lambda x: x.astype(int) << 4),
        (lambda x: (x >> 4) - 8, lambda x: (x.astype(int) >> 4) - 8),
        (lambda x: T.truncdiv(x - 100, 7), lambda x: np.trunc((x.astype(int) - 100) / 7)),
        (lambda x: T.reinterpret("int8", x | 128), lambda x: (x | 128).view(np.int8)),
        (lambda x: T.reinterpret((x & 1).astype("uint16") << 14, "float16"), lambda x: (x & 1) * 2),
    ]
    check_each(pairs, rng.integers(0, 256, 32, dtype=np.uint8), "int32")


def test_warp_and_block_operations():
    lane, bits = np.arange(32), 1 << np.arange(32)
    pairs = [
        (lambda x: T.shfl_xor(x, 5), lambda x: x[lane ^ 5]),
        (lambda x: T.shfl_sync(x, 1, width=8), lambda x: x[lane // 8 * 8 + 1]),
        (T.warp_reduce_sum, np.sum),
        (T.warp_reduce_max, np.max),
        (lambda x: T.ballot(x > 2), lambda x: bits[x > 2].sum()),
        (T.match_any_sync, lambda x: (x[:, None] == x) @ bits),
        (lambda x: T.syncthreads_count(x == 1), lambda x: (x == 1).sum()),
        (lambda x: T.__fns(0b10110101, 1, x), lambda x: np.array([2**32 - 1, 2, 4, 5, 7])[x]),
    ]
    check_each(pairs, rng.integers(0, 5, 32, dtype=np.int32), "int64")


@pytest.mark.parametrize(("threads", "axis"), [((8, 4), 0), ((8, 4), 1), ((96, 2), 0)])
def test_threads_reduce_along_one_of_their_axes(threads, axis):
    @T.prim_func
    def kernel(X: T.Tensor(threads, "int32"), Out: T.Tensor(threads, "int32")):
        with T.Kernel(1, threads=threads):
            tx, ty = T.thread_binding(0, threads[0], thread="threadIdx.x"), T.get_thread_binding(1)
            with T.attr(T.comm_reducer(lambda a, b: a + b, [0]), "reduce_scope", 0):
                T.evaluate(T.tvm_thread_allreduce(1, X[tx, ty], True, Out[tx, ty], ty if axis else tx))

    x = rng.integers(0, 99, threads, dtype=np.int32)
    np.testing.assert_array_equal(run(kernel, x), np.broadcast_to(x.sum(axis, keepdims=True), threads))


def test_a_thread_binding_counts_from_its_start_and_a_view_follows_its_strides():
    @T.prim_func
    def kernel(X: T.Tensor((4, 8), "int32"), Out: T.Tensor((36,), "int32")):
        with T.Kernel(1, threads=32):
            turned = T.view(X, (8, 4), strides=(1, 8))
            for t in T.thread_binding(4, 36, "threadIdx.x"):
                Out[t] = turned[t // 4 - 1, t % 4]

    x = rng.integers(0, 99, (4, 8), dtype=np.int32)
    np.testing.assert_array_equal(run(kernel, x)[4:], x.T.ravel())


def test_philox_gives_its_published_answer_for_a_zero_key_and_counter():
    @T.prim_func
    def kernel(Out: T.Tensor((4,), "uint32")):
        with T.Kernel(1, threads=1):
            T.rng_init(0)
            for i in range(4):
                Out[i] = T.rng_rand()

    assert [int(word) for word in run(kernel)] == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_random_floats_are_those_of_curand():
    @T.prim_func
    def kernel(Out: T.Tensor((3, 4), "float64")):
        with T.Kernel(1, threads=1):
            T.rng_init(7, 3)
            for i in range(3):
                for j, (bits, dist) in enumerate([(32, "normal"), (64, "normal"), (32, "uniform"), (64, "uniform")]):
                    Out[i, j] = T.rng_rand_float(bits, dist)

    # From curand_normal, curand_normal_double, curand_uniform and curand_uniform_double in turn.
    expected = [
        [0.7178203, 0.2522406, 0.0712925, 0.5221965],
        [0.7288839, -0.9791601, 0.3728948, 0.9179546],
        [1.2884440, 0.5498600, 0.6025261, 0.5396364],
    ]
    np.testing.assert_allclose(run(kernel).tolist(), expected, rtol=0, atol=2e-6)


def test_copies_take_points_slices_and_run_time_extents():
    @T.prim_func
    def kernel(X: T.Tensor((2, 6, 3, 8), "int32"), count: T.int32, Out: T.Tensor((3, 8, 8), "int32")):
        with T.Kernel(1, threads=32):
            tile = T.alloc_shared((8, 8), "int32")
            turned = T.alloc_shared((8, 8), "int32")
            T.copy(X[1, 0:8, 2, :], tile)
            T.copy(tile, Out[0, 0, 0])
            T.transpose(tile, turned)
            T.copy(turned, Out[1, :, :])
            T.fill(turned, -1)
            T.copy(tile[0:count, :], turned[2 : 2 + count, :])
            T.copy(turned, Out[2, :, :])

    x = rng.integers(1, 99, (2, 6, 3, 8), dtype=np.int32)
    tile = np.pad(x[1, :, 2], ((0, 2), (0, 0)))
    np.testing.assert_array_equal(
        run(kernel, x, 3), [tile, tile.T, np.pad(tile[:3], ((2, 3), (0, 0)), constant_values=-1)]
    )


def test_a_slice_that_ends_with_its_tensor_may_be_shorter_than_the_tile():
    @T.prim_func
    def kernel(X: T.Tensor((48,), "float32"), Out: T.Tensor((2, 48), "float32")):
        with T.Kernel(1, threads=32):
            tile, peak = T.alloc_fragment((2, 64), "float32"), T.alloc_fragment((2,), "float32")
            T.clear(tile)
            T.copy(X[0:48], tile[1, :])
            T.reduce_max(tile, peak, nan_propagate=True)
            for i, j in T.Parallel(2, 64):
                tile[i, j] = peak[i] + j
            T.copy(tile, Out[:, :])

    x = np.where(np.arange(48) == 40, np.nan, 1).astype(np.float32)
    np.testing.assert_array_equal(run(kernel, x), [np.arange(48), [np.nan] * 48])


def test_slices_are_vectors_and_threads_copy_their_own_rows():
    @T.prim_func
    def kernel(X: T.Tensor((32, 8), "float16"), Out: T.Tensor((3, 32, 8), "float16")):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            row = T.alloc_local((8,), "float16")
            T.copy(X[t, :], row)
            row[1:8] = row[0:7] * 2
            T.copy(row, Out[0, t, :])
            T.copy(X[31 - t, :], Out[1, t, :])
            T.stg128(Out[2, t, 0], T.ldg128(X[t, 0], pred=t < 20))

    x = rng.integers(1, 99, (32, 8)).astype(np.float16)
    expected = [np.hstack([x[:, :1], x[:, :7] * 2]), x[::-1], x * (np.arange(32) < 20)[:, None]]
    np.testing.assert_array_equal(run(kernel, x), expected)


def test_reducers_scans_and_local_reductions():
    @T.prim_func
    def kernel(X: T.Tensor((8, 64), "int32"), Out: T.Tensor((4, 8), "int32")):
        with T.Kernel(1, threads=64):
            sums = T.alloc_reducer(8, "int32", replication="all")
            peak = T.alloc_reducer((1,), "int32", op="max")
            running = T.alloc_fragment((8,), "int32")
            T.clear(sums)
            T.reducer_init(peak)
            for half in range(2):
                for i, j in T.Parallel(8, 32):
                    sums[i] += X[i, half * 32 + j]
                    T.reducer_update(peak[0], X[i, half * 32 + j])
            T.finalize_reducer(sums)
            T.finalize_reducer(peak)
            T.copy(sums, Out[0, :])
            T.cumsum(sums, running, reverse=True)
            T.copy(running, Out[1, :])
            for i in T.Parallel(8):
                Out[2, i] = peak[0]
            t = T.get_thread_binding()
            own, least = T.alloc_local((4,), "int32"), T.alloc_var("int32")
            if t < 8:
                T.copy(X[t, 0], own)
                T.reduce_min(own, least)
                Out[3, t] = least

    x = rng.integers(-99, 0, (8, 64), dtype=np.int32)
    sums = x.sum(axis=1)
    np.testing.assert_array_equal(
        run(kernel, x), [sums, sums[::-1].cumsum()[::-1], [x.max()] * 8, x[:, :4].min(axis=1)]
    )


@pytest.mark.parametrize(
    ("forward", "stored"),
    [
        (lambda i, j: (j, i), lambda x: x.T),
        (lambda i, j: (i // 2, j % 4, j // 4, i % 2), lambda x: x.reshape(4, 2, 4, 4).transpose(0, 3, 2, 1)),
    ],
)
def test_a_layout_on_a_tensor_moves_its_elements(forward, stored):
    @T.prim_func
    def kernel(X: T.Tensor((8, 16), "int32"), Out: T.Tensor((8, 16), "int32")):
        with T.Kernel(1, threads=32):
            tile = T.alloc_shared((8, 16), "int32")
            held = T.alloc_fragment((8, 16), "int32")
            spread = T.Fragment((8, 8), lambda i, j: (i * 4 + j // 2, j % 2)).repeat([1, 2])
            T.annotate_layout({Out: T.Layout(Out.shape, forward), tile: lambda i, j: (i, (i + j) % 16), held: spread})
            T.copy(X, tile)
            T.copy(tile, held)
            T.copy(held, Out)

    x = rng.integers(0, 999, (8, 16), dtype=np.int32)
    np.testing.assert_array_equal(run(kernel, x).ravel(), stored(x).ravel())


def test_persistent_blocks_visit_each_tile_once():
    @T.prim_func
    def kernel(Visits: T.Tensor((5, 11), "int32")):
        with T.Kernel(4, threads=1) as block:
            for row, column in T.Persistent([5, 11], 4, block, group_size=4):
                T.atomic_add(Visits[row, column], 1)
            tiles = T.PersistentTileScheduler(5, 11, num_workers=4, swizzle_size=2, column_major=False)
            tiles.init(block)
            while tiles.valid():
                T.atomic_add(Visits[tiles.m_idx, tiles.n_idx], 10)
                tiles.next_tile()

    visits = np.zeros((5, 11), np.int32)
    tilelang.compile(kernel)(visits)
    np.testing.assert_array_equal(visits, np.full((5, 11), 11))


def test_warp_groups_hand_tiles_over_through_mbarriers():
    @T.prim_func
    def kernel(A: T.Tensor((64, 128), "float16"), B: T.Tensor((128, 64), "float16"), C: T.Tensor((64, 64), "float32")):
        with T.Kernel(1, threads=256):
            left, right = T.alloc_shared((64, 32), "float16"), T.alloc_shared((32, 64), "float16")
            total = T.alloc_fragment((64, 64), "float32")
            full, empty = T.alloc_barrier(128), T.alloc_barrier(128)
            with T.ws(1):
                for k in range(4):
                    T.barrier_wait(empty, (k + 1) % 2)
                    T.tma_copy(A[0, k * 32], left, barrier=full)
                    T.tma_copy(B[k * 32, 0], right, barrier=full)
                    T.barrier_arrive(full)
            with T.ws(0):
                for k in range(4):
                    T.barrier_wait(full, k % 2)
                    T.wgmma_gemm(left, right, total, clear_accum=k == 0)
                    T.wait_wgmma(0)
                    T.barrier_arrive(empty)
                T.copy(total, C)

    a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in ((64, 128), (128, 64)))
    np.testing.assert_array_equal(run(kernel, a, b), a.astype(int) @ b.astype(int))


@pytest.mark.parametrize(("dtype", "transposed"), [("float16", False), ("float16", True), ("int8", False)])
def test_the_warp_level_emitter_multiplies(dtype, transposed):
    accum = "int32" if dtype == "int8" else "float32"
    emitter = TensorCoreIntrinEmitter(dtype, dtype, accum, transposed, transposed, 2, 2, 32, 32, chunk=64)

    @T.prim_func
    def kernel(A: T.Tensor((64, 64), dtype), B: T.Tensor((64, 64), dtype), C: T.Tensor((64, 64), accum)):
        with T.Kernel(1, threads=emitter.threads):
            left, right = T.alloc_shared((64, 64), dtype), T.alloc_shared((64, 64), dtype)
            a, b = T.alloc_local(2 * emitter.local_size_a, dtype), T.alloc_local(2 * emitter.local_size_b, dtype)
            total = T.alloc_local(4 * emitter.local_size_out, accum)
            T.annotate_layout({left: make_mma_swizzle_layout(left)})
            T.copy(A, left)
            T.copy(B, right)
            T.clear(total)
            for k in range(64 // emitter.micro_size_k):
                emitter.ldmatrix_a(a, left, k)
                emitter.ldmatrix_b(b, right, k)
                emitter.mma(a, b, total)
            emitter.stmatrix(total, C)

    a, b = rng.integers(-3, 4, (2, 64, 64))
    np.testing.assert_array_equal(run(kernel, a.astype(dtype), b.astype(dtype)), a.T @ b.T if transposed else a @ b)


def test_a_sparse_gemm_follows_its_metadata():
    @T.prim_func
    def kernel(
        A: T.Tensor((16, 16), "float16"),
        E: T.Tensor((16, 2), "uint16"),
        B: T.Tensor((32, 16), "float16"),
        C: T.Tensor((16, 16), "float32"),
    ):
        with T.Kernel(1, threads=32):
            right, total = T.alloc_shared((32, 16), "float16"), T.alloc_fragment((16, 16), "float32")
            T.copy(B, right)
            T.gemm_sp(A, E, right, total, clear_accum=True)
            T.copy(total, C)

    kept, b = rng.integers(1, 5, (16, 8, 2)), rng.integers(-3, 4, (32, 16))
    places = np.sort(rng.random((16, 8, 4)).argsort()[..., :2])
    dense = np.zeros((16, 8, 4), int)
    np.put_along_axis(dense, places, kept, axis=2)
    metadata = (places.reshape(16, 2, 8) @ 4 ** np.arange(8)).astype(np.uint16)
    got = run(kernel, kept.reshape(16, 16).astype(np.float16), metadata, b.astype(np.float16))
    np.testing.assert_array_equal(got, dense.reshape(16, 32) @ b)


def test_four_bit_floats_round_to_even_and_pack_low_half_first():
    @tilelang.jit
    def quantize(X):
        N = T.dynamic("N")
        X: T.Tensor((N,), "float32")
        Packed, Scale = T.empty((N,), "float4_e2m1fn"), T.empty((N,), "float8_e8m0fnu")
        with T.Kernel(T.ceildiv(N, 64), threads=32) as block:
            codes = T.alloc_fragment((64,), "float4_e2m1fn")
            T.copy(X[block * 64], codes)
            T.copy(codes, Packed[block * 64])
            T.copy(X[block * 64], Scale[block * 64 : block * 64 + 64])
        return Packed, Scale

    @tilelang.jit
    def widen(Packed, Scale):
        N = T.const("N")
        Packed: T.Tensor((N,), "float4_e2m1fn")
        Scale: T.Tensor((N,), "float8_e8m0fnu")
        Out = T.empty((2, N), "float32")
        with T.Kernel(1, threads=32):
            T.copy(Packed, Out[0, :])
            T.copy(Scale, Out[1, :])
        return Out

    x = np.array([0.25, 0.2501, 0.75, -1.25, 1.75, 2.5, -3.5, 5, 5.01, -99], np.float32)
    packed, scale = quantize(x)
    assert list(packed) == [0x10, 0xA2, 0x44, 0x6E, 0xF7]
    expected = [[0, 0.5, 1, -1, 2, 2, -4, 4, 6, -6], 2 ** np.ceil(np.log2(abs(x)))]
    np.testing.assert_array_equal(widen(packed, scale), expected)


def test_four_bit_values_are_stored_by_loops_too():
    @T.prim_func
    def kernel(X: T.Tensor((4, 32), "int32"), Out: T.Tensor((2, 4, 32), T.int4)):
        with T.Kernel(1, threads=32):
            for i, j in T.Parallel(4, 32):
                Out[0, i, j] = X[i, j]
            t = T.get_thread_binding()
            for j in range(4):
                Out[1, t // 8, t % 8 * 4 + j] = X[t // 8, t % 8 * 4 + j]

    x = rng.integers(-8, 8, (4, 32), dtype=np.int32)
    np.testing.assert_array_equal(run(kernel, x), [(x[:, ::2] & 15 | x[:, 1::2] << 4).astype(np.uint8)] * 2)


def test_a_buffer_of_a_vector_type_holds_lanes():
    @T.prim_func
    def kernel(X: T.Tensor((32, 4), "float16"), Out: T.Tensor((32, 4), "float16")):
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            pairs = T.alloc_local((2,), T.float16x2)
            pairs[0] = T.float16x2(X[t, 1], X[t, 0])
            pairs[1] = T.max2(pairs[0], X[t, 2:4])
            T.copy(T.view(pairs, (4,), "float16"), Out[t, :])

    x = rng.standard_normal((32, 4)).astype(np.float16)
    np.testing.assert_array_equal(run(kernel, x), np.hstack([x[:, 1::-1], np.maximum(x[:, 1::-1], x[:, 2:])]))


def test_four_bit_integers_multiply():
    @T.prim_func
    def kernel(A: T.Tensor((16, 64), T.int4), C: T.Tensor((16, 16), "int32")):
        with T.Kernel(1, threads=32):
            tile, total = T.alloc_shared((16, 64), T.int4), T.alloc_fragment((16, 16), "int32")
            T.copy(A, tile)
            T.gemm(tile, tile, total, transpose_B=True, clear_accum=True)
            T.copy(total, C)

    a = rng.integers(-8, 8, (16, 64))
    np.testing.assert_array_equal(run(kernel, (a[:, ::2] & 15 | a[:, 1::2] << 4).astype(np.int8)), a @ a.T)
