"""What waiting.py times inside a process, under whichever `tilelang` this Python imports.

`waiting_probes.py PROBE [ARGS]` prints that probe's seconds as JSON, on a line that starts with ANSWER.
"""

import json
import os
import runpy
import sys
import time
from pathlib import Path

import torch

IS_OURS = "TILESCOPE_LIBRARY" in os.environ
OUTPUT = os.dup(1)  # a script may run pytest, which takes the standard output
ANSWER = "probe: "
SAMPLES = Path(__file__).resolve().parents[2] / "samples"


def tell(answer):
    os.write(OUTPUT, f"\n{ANSWER}{json.dumps(answer)}\n".encode())


def finish(answer):
    tell(answer)
    os._exit(0)


def run_script(script):
    sys.argv = [script]
    sys.path.insert(0, str(Path(script).parent))
    runpy.run_path(script, run_name="__main__")


class WithoutData(torch.overrides.TorchFunctionMode):
    """Gets a script as far as its first kernel with no GPU, and without filling large inputs."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function.__name__ == "cuda":
            return args[0]
        if function.__name__ in ("rand", "randn", "empty"):
            kwargs["device"] = "meta"
        elif "device" in kwargs:
            kwargs["device"] = "cpu"
        return function(*args, **kwargs)


def first_cubin(script):
    """From the script's first call of a factory to that kernel's cubin. Importing the compiler does not count."""
    os.environ["TILELANG_DEFAULT_TARGET"] = json.dumps({"kind": "cuda", "arch": "sm_90a"})
    from tilelang.jit import JITImpl

    compile_kernel, is_available = JITImpl.compile, torch.cuda.is_available

    def timed_compile(factory, *args, **kwargs):
        torch.cuda.is_available = is_available
        start = time.perf_counter()
        kernel = compile_kernel(factory, *args, **kwargs)
        if IS_OURS:
            kernel.export_ptx(os.devnull)  # NVRTC makes the cubin with it
        finish(time.perf_counter() - start)

    JITImpl.compile = timed_compile
    if not IS_OURS:
        torch.cuda.is_available, torch.cuda.current_device = lambda: True, lambda: 0
        torch.cuda.get_device_capability = lambda *_: (9, 0)
    with WithoutData():
        run_script(script)
    sys.exit(f"{script} compiles no kernel through tilelang.jit")


def simulation(script):
    """The first call of the script's kernel, a product of two matrices, with the simulator's JIT."""
    from tilelang.jit.kernel import JITKernel

    call_kernel = JITKernel.__call__

    def timed_call(kernel, a, b):
        start = time.perf_counter()
        product = call_kernel(kernel, a, b)
        seconds = time.perf_counter() - start
        require_product(product, a, b)
        finish({"seconds": seconds, "sizes": [*a.shape, b.shape[1]]})

    JITKernel.__call__ = timed_call
    run_script(script)


def require_product(product, a, b):
    product, a, b = map(torch.as_tensor, (product, a, b))
    torch.testing.assert_close(product.float(), a.float() @ b.float(), rtol=1e-2, atol=1e-2)


def interpretation(*sizes):
    """The same product in tiles of 128x128x32, on Triton's interpreter."""
    global tl  # the interpreter looks for it among the kernel's globals
    os.environ["TRITON_INTERPRET"] = "1"
    import triton
    import triton.language as tl

    @triton.jit
    def matmul(a, b, c, n: tl.constexpr, k: tl.constexpr):
        rows = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
        columns = tl.program_id(1) * 128 + tl.arange(0, 128)[None, :]
        total = tl.zeros((128, 128), tl.float32)
        for step in range(0, k, 32):
            depth = step + tl.arange(0, 32)
            total = tl.dot(tl.load(a + rows * k + depth[None, :]), tl.load(b + depth[:, None] * n + columns), total)
        tl.store(c + rows * n + columns, total.to(tl.float16))

    m, k, n = map(int, sizes)
    a, b, product = torch.randn(m, k).half(), torch.randn(k, n).half(), torch.empty(m, n).half()
    start = time.perf_counter()
    matmul[m // 128, n // 128](a, b, product, n, k)
    seconds = time.perf_counter() - start
    require_product(product, a, b)
    finish({"seconds": seconds})


def seconds_on_cpu(call, calls=200):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls


def calls():
    """The CPU's time for each call of a small kernel, in each of TileLang's ways to call one.

    Prints their names, and then times the one that each line of its input names.
    """
    import tilelang
    import tilelang.language as T
    from gpu_timing import random_halves, using_gpu

    @tilelang.jit
    def doubled(x):
        rows, columns = T.const("rows, columns")
        x: T.Tensor((rows, columns), T.float16)
        y = T.empty((rows, columns), T.float16)
        with T.Kernel(rows, threads=64) as row:
            for column in T.Parallel(columns):
                y[row, column] = x[row, column] * 2
        return y

    gemm = runpy.run_path(SAMPLES / "gemm.py")["gemm"]
    allocating, in_place = gemm(), tilelang.compile(gemm.get_tir())
    doubled.compile(rows=256, columns=256)
    with using_gpu(alone=True):
        a, b, c = (random_halves(256, 256) for _ in range(3))
        for _ in range(4):  # repeated calls may take another way than the first
            in_place(a, b, c.zero_())
            for product in (c, allocating(a, b)):
                require_product(product, a, b)
            torch.testing.assert_close(doubled(a), a * 2)
    ways = {
        "a GEMM with all tensors given": lambda: in_place(a, b, c),
        "a GEMM that allocates its output": lambda: allocating(a, b),
        "an eager `tilelang.jit` function": lambda: doubled(a),
    }
    tell(list(ways))
    for line in sys.stdin:
        tell(seconds_on_cpu(ways[line.strip()]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
