"""Runs a kernel script under whichever `tilelang` this Python imports, then times its kernels when asked.

two_compilers.py starts this once for each compiler, as `contender.py DESCRIPTOR SCRIPT [ARGS]`.
"""

import runpy
import sys
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import tilelang.profiler
import torch
from gpu_timing import Replay, using_gpu
from tilelang.jit.kernel import JITKernel

SKETCH_LENGTH = 4096
LARGEST_HALF = torch.finfo(torch.float16).max
call_kernel = JITKernel.__call__
get_profiler = JITKernel.get_profiler


@dataclass
class Call:
    name: str
    repeat: object
    sketches: list


def sketch(tensor):
    """Sums of all elements under fixed random signs. Two sketches are as far apart as their tensors."""
    signs = torch.Generator("cuda").manual_seed(0)
    total = torch.zeros(SKETCH_LENGTH, device="cuda")
    for part in tensor.detach().flatten().split(SKETCH_LENGTH**2):
        # Made-up inputs can overflow float16, and one infinity would hide every other element of its sum.
        values = part.float().nan_to_num(LARGEST_HALF, LARGEST_HALF, -LARGEST_HALF)
        rows = torch.nn.functional.pad(values, (0, -len(part) % SKETCH_LENGTH)).view(-1, SKETCH_LENGTH)
        total += (rows * torch.randn(rows.shape, device="cuda", generator=signs).sign()).sum(0)
    return total.tolist()


def run_script(script, arguments):
    """The first call of each kernel. The script's own checks run, and its own timing does not."""
    calls = {}

    def recorded_call(kernel, *args):
        result = call_kernel(kernel, *args)
        if kernel not in calls:
            values = [*args, *(result if isinstance(result, list | tuple) else [result])]
            name = kernel.get_kernel_source().rpartition("__global__")[2].partition("{")[0]
            name = name.rpartition("(")[0].split()[-1]
            calls[kernel] = Call(
                name, partial(call_kernel, kernel, *args), [sketch(v) for v in values if torch.is_tensor(v)]
            )
        return result

    def recorded_profiler(kernel, *args, **options):
        profiler = get_profiler(kernel, *args, **options)
        profiler.adapter = kernel  # TileLang's profiler would go around the recorded call
        return profiler

    JITKernel.__call__ = recorded_call
    JITKernel.get_profiler = recorded_profiler
    tilelang.profiler.do_bench = tilelang.profiler.Profiler.do_bench = lambda *args, **options: 1.0
    torch.manual_seed(0)
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).parent))
    runpy.run_path(script, run_name="__main__")
    return list(calls.values())


def main(descriptor, script, *arguments):
    with Connection(int(descriptor)) as parent:
        with using_gpu(alone=False):
            calls = run_script(script, arguments)
            replays = [Replay(call.repeat) for call in calls]
            torch.cuda.empty_cache()
        parent.send([(call.name, call.sketches) for call in calls])
        for index in iter(parent.recv, None):
            parent.send(replays[index]())


if __name__ == "__main__":
    main(*sys.argv[1:])
