import hidet
import numpy as np
import pytest
from _tilescope.library import CompileError
from hidet.lang import (
    as_tensor_pointer,
    attr,
    attrs,
    cast,
    f16,
    f32,
    grid,
    i32,
    meta,
    register_tensor,
    shared_tensor,
    tensor,
    tensor_pointer,
    u32,
)
from hidet.lang.cuda import (
    MmaConfig,
    atomic_add,
    atomic_cas,
    atomic_max,
    blockDim,
    blockIdx,
    cp_async,
    cp_async_wait_all,
    dynamic_shared_memory,
    ldmatrix,
    mma_sync,
    shfl_down_sync,
    syncthreads,
    syncthreads_count,
    threadIdx,
)
from hidet.lang.layout import column_major, row_major
from hidet.lang.mapping import auto_map, col_spatial, repeat, spatial
from hidet.transforms.tools import add_packed_func

RNG = np.random.default_rng(5)


def test_the_old_api_divides_integers_and_wraps_surplus_workers():
    size = 12
    with hidet.script_module() as module:

        @hidet.script
        def kernel(visits: i32[2, size]):
            attr.func_kind = "cuda_kernel"
            attr.cuda_block_dim = 4, 2
            attr.cuda_grid_dim = size / 6
            counts = tensor(scope="shared", dtype="int32", shape=[size])
            worker = threadIdx.x + threadIdx.y * blockDim.x
            for i in repeat(size / 4).spatial(4).on(worker):
                counts[i] = 0
            syncthreads()
            for i in repeat(size / 4).spatial(4).on(worker):
                atomic_add(~counts[i], 1)
            syncthreads()
            for i in repeat(size / 4).spatial(4).on(worker):
                visits[blockIdx.x, i] = counts[i]

    ir_module = module.ir_module()
    add_packed_func(ir_module, func=kernel, pack_func_name="visit")
    compiled = hidet.driver.build_ir_module(ir_module, func_name="visit")
    visits = hidet.zeros([2, size], "int32").cuda()
    compiled(visits)
    np.testing.assert_array_equal(visits.cpu().numpy(), np.full((2, size), 2))
    assert "__global__" in compiled.source(color=True)


def test_mappings_give_tasks_in_order_and_surplus_workers_skip():
    with hidet.script_module() as module:

        @hidet.script
        def kernel(owner: i32[4, 12], order: i32[4, 12], automatic: i32[8, 12]):
            attrs.cuda.block_dim = 16
            number = 0
            for i, j in (repeat(2, 1) * col_spatial(2, 3) * repeat(1, 4)).on(threadIdx.x):
                owner[i, j] = threadIdx.x
                order[i, j] = number
                number += 1
            for i, j in auto_map(8, 12, workers=8).on(threadIdx.x):
                automatic[i, j] = threadIdx.x

    owner, order, automatic = np.zeros((4, 12), np.int32), np.zeros((4, 12), np.int32), np.zeros((8, 12), np.int32)
    module.build()(owner, order, automatic)
    i, j = np.indices((4, 12))
    np.testing.assert_array_equal(owner, i % 2 + j // 4 * 2)
    np.testing.assert_array_equal(order, i // 2 * 4 + j % 4)
    i, j = np.indices((8, 12))
    np.testing.assert_array_equal(automatic, i % 2 * 4 + j % 4)


def test_division_truncates_and_variables_are_mutable():
    with hidet.script_module() as module:

        @hidet.script
        def kernel(values: i32[32], out: i32[4, 32]):
            attrs.cuda.block_dim = 32
            x = values[threadIdx.x]
            values[threadIdx.x] = 0  # x keeps what it read
            out[0, threadIdx.x] = x / 7
            out[1, threadIdx.x] = x // 7 * 100 + x % 7
            a, b = 1, x
            for _ in range(3):
                a, b = b, a + b
            out[2, threadIdx.x] = b
            steps = 0
            while 0 < x < 100 and not steps > 5:
                x *= 2
                steps += 1
            out[3, threadIdx.x] = steps

    given = np.arange(-16, 16, dtype=np.int32) * 3
    out = np.zeros((4, 32), np.int32)
    module.build()(given.copy(), out)
    quotient = np.trunc(given / 7)
    steps = [sum(0 < x * 2**n < 100 for n in range(6)) for x in given]
    np.testing.assert_array_equal(out, [quotient, quotient * 100 + np.fmod(given, 7), 2 + 3 * given, steps])


def test_integers_of_known_value_divide_as_in_c_too():
    seven = 7
    with hidet.script_module() as module:

        @hidet.script
        def kernel(out: f32[6]):
            attrs.cuda.block_dim = 5
            n = -7
            out[0], out[1], out[2] = n / 2, (n - 1) % 3, blockDim.x / 2
            out[3] = seven / 2  # Python's own
            out[4] = hidet.ir.primitives.round(2.5)
            out[5] = 1.0 if hidet.float64.max_value < f32(1e38) * 1e38 else 0.0

    out = np.zeros(6, np.float32)
    module.build()(out)
    assert out.tolist() == [-3, -2, 2, 3.5, 3, 1]


def test_device_functions_take_slices_and_return_early():
    with hidet.script_module() as module:

        @hidet.script
        def first_above(row: f32[10], limit: f32) -> i32:
            if limit < 0.0:
                return -2
            for i in range(10):
                for _ in range(2):
                    if row[i] > limit:
                        return i
            return -1

        @hidet.script
        def kernel(table: f32[32, 10], limits: f32[32], found: i32[32]):
            attrs.cuda.block_dim = 32
            found[threadIdx.x] = first_above(table[threadIdx.x], limits[threadIdx.x])

    table, limits = RNG.random((32, 10), np.float32), np.linspace(-0.2, 1.1, 32, dtype=np.float32)
    found = np.zeros(32, np.int32)
    module.build()(table, limits, found)
    above = table > limits[:, None]
    np.testing.assert_array_equal(found, np.where(limits < 0, -2, np.where(above.any(1), above.argmax(1), -1)))


def test_pointers_move_and_sizes_come_from_scalars():
    with hidet.script_module() as module:

        @hidet.script
        def row_sums(data: ~f32, sums: ~f32, rows: i32, columns: i32):
            attrs.cuda.block_dim = 32
            attrs.cuda.grid_dim = rows
            matrix = as_tensor_pointer(data, f32, [rows, columns])
            cursor = ~matrix[blockIdx.x, threadIdx.x]
            total = 0.0
            for _ in range(threadIdx.x, columns, 32):
                total += cursor[0]
                cursor += 32
            for distance in meta.each([16, 8, 4, 2, 1]):
                total += shfl_down_sync(0xFFFFFFFF, total, distance)
            if threadIdx.x == 0:
                sums[blockIdx.x] = total

        @hidet.script
        def negate(sums: ~f32, rows: i32):
            attrs.cuda.block_dim = 1
            attrs.cuda.grid_dim = rows
            bits = cast(sums, ~u32)
            bits[blockIdx.x] ^= u32(1 << 31)

        @hidet.script
        def launch(data: ~f32, sums: ~f32, rows: i32, columns: i32):
            attrs.func_kind = "public"
            row_sums(data, sums, rows, columns)
            negate(sums, rows)

    compiled = module.build()
    for rows, columns in [(3, 70), (5, 9)]:
        data, sums = RNG.integers(0, 99, (rows, columns)).astype(np.float32), np.zeros(rows, np.float32)
        compiled(data, sums, rows, columns)
        np.testing.assert_array_equal(sums, -data.sum(1))


def test_layouts_place_elements_in_dynamic_shared_memory():
    with hidet.script_module() as module:

        @hidet.script
        def kernel(stored: i32[2, 32]):
            attrs.cuda.block_dim = 32
            attrs.cuda.dynamic_smem_bytes = 256
            swizzled = tensor_pointer(i32, layout=row_major(4, 8).swizzle(1), init=dynamic_shared_memory(0, i32))
            tiled = tensor_pointer(i32, layout=column_major(2, 2).row_major(2, 4))
            tiled = dynamic_shared_memory(128, i32)
            i, j = spatial(4, 8).map(threadIdx.x)
            swizzled[i, j] = threadIdx.x
            tiled[i, j] = threadIdx.x
            syncthreads()
            for half in range(2):
                stored[half, threadIdx.x] = dynamic_shared_memory(half * 128, i32)[threadIdx.x]

    stored = np.zeros((2, 32), np.int32)
    module.build()(stored)
    i, j = np.indices((4, 8))
    np.testing.assert_array_equal(stored[0][i * 8 + (j ^ i)], i * 8 + j)
    np.testing.assert_array_equal(stored[1][(i // 2 + j // 4 * 2) * 8 + i % 2 * 4 + j % 4], i * 8 + j)


def test_atomics_return_what_was_there_and_votes_count():
    with hidet.script_module() as module:

        @hidet.script
        def kernel(cells: i32[3], winners: i32[1]):
            attrs.cuda.block_dim = 96
            atomic_max(~cells[0], threadIdx.x * 7 % 50)
            won = atomic_cas(~cells[0] + 1, 0, 5) == 0
            winners[0] = syncthreads_count(won)

    cells, winners = np.zeros(3, np.int32), np.zeros(1, np.int32)
    module.build()(cells, winners)
    assert cells.tolist() == [49, 5, 0] and winners[0] == 1


def test_cp_async_ldmatrix_and_mma_multiply_a_ragged_tile():
    config, depth = MmaConfig.m16n8k16_f16_f32(), 11
    with hidet.script_module() as module:

        @hidet.script
        def kernel(a: f16[16, 16], b: f16[16, 8], c: f32[16, 8]):
            attrs.cuda.block_dim = 32
            tile = shared_tensor(f16, [16, 16])
            row, half = spatial(16, 2).map(threadIdx.x)
            cp_async(~tile[row, half * 8], ~a[row, half * 8], cp_size=16, src_size=min(depth - half * 8, 8) * 2)
            cp_async_wait_all()
            syncthreads()
            a_part = register_tensor(f16, [config.a_elements])
            b_part = register_tensor(f16, [config.b_elements])
            c_part = register_tensor(f32, [config.c_elements])
            words = cast(a_part, ~u32)
            ldmatrix([words[0], words[1], words[2], words[3]], ~tile[threadIdx.x % 16, threadIdx.x / 16 * 8])
            p = 0
            for k, j in config.b_load_map.on(threadIdx.x):
                b_part[p] = b[k, j]
                p += 1
            for q in grid(config.c_elements, attrs="u"):
                c_part[q] = 0.0
            mma_sync(config, a_part, b_part, c_part)
            p = 0
            for i, j in config.c_store_map.on(threadIdx.x):
                c[i, j] = c_part[p]
                p += 1

    a, b = (RNG.integers(-4, 5, shape).astype(np.float16) for shape in [(16, 16), (16, 8)])
    c = np.zeros((16, 8), np.float32)
    module.build()(a, b, c)
    np.testing.assert_array_equal(c, a[:, :depth] @ b[:depth])


def failure_of(module):
    with pytest.raises(CompileError) as caught:
        module.build()
    diagnostic = caught.value.diagnostic
    with open(diagnostic.span.file) as source:
        return diagnostic.kind, source.readlines()[diagnostic.span.line - 1].strip(), diagnostic.message


def test_an_unknown_primitive_is_refused_by_name_and_line():
    with hidet.script_module() as module:

        @hidet.script
        def kernel(a: f32[4]):
            attrs.cuda.block_dim = 4
            hidet.lang.cuda.nano_sleep(5)

    assert failure_of(module) == (
        "unsupported",
        "hidet.lang.cuda.nano_sleep(5)",
        "hidet.lang.cuda.nano_sleep is not supported",
    )


def test_too_few_workers_is_an_error():
    with hidet.script_module() as module:

        @hidet.script
        def kernel(a: f32[64]):
            attrs.cuda.block_dim = 32
            for i in spatial(64).on(threadIdx.x):
                a[i] = 0.0

    kind, line, message = failure_of(module)
    assert (kind, line) == ("shape", "for i in spatial(64).on(threadIdx.x):")
    assert "needs 64 workers" in message


def test_an_attribute_cannot_rest_on_a_changing_name():
    with hidet.script_module() as module:

        @hidet.script
        def kernel(a: f32[64]):
            threads = 32
            threads *= 2
            attrs.cuda.block_dim = threads

    assert failure_of(module)[:2] == ("unsupported", "threads *= 2")


def test_the_else_of_an_unrolled_loop_is_refused():
    with hidet.script_module() as module:

        @hidet.script
        def kernel(a: f32[4]):
            attrs.cuda.block_dim = 1
            for i in meta.range(2):
                a[i] = 0.0
            else:
                a[3] = 1.0

    assert failure_of(module)[:2] == ("unsupported", "for i in meta.range(2):")
