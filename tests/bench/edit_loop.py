"""Times the edit loop against TileLang's: from a kernel's source to its cubin, with every cache off.

    python tests/bench/edit_loop.py --tilelang-python /path/to/env/bin/python

That environment has TileLang, and nvcc is on the path. No GPU is needed. Each figure is the best of the repeats.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KERNELS = [
    ("gemm", "gemm", {"M": 4096, "N": 4096, "K": 4096}),
    ("flash_attention", "flash_attention", {}),
    ("rms_norm", "rms_norm", {}),
]


def compile_once(file, factory, arguments):
    """Runs in a child, under either compiler, and prints the seconds that the compiler took once it was imported."""
    import tilelang

    make = runpy.run_path(file)[factory]
    start = time.perf_counter()
    function = make.get_tir(**arguments)
    if "TILESCOPE_LIBRARY" in os.environ:
        tilelang.compile(function).export_ptx(os.devnull)  # which makes NVRTC run
    else:
        tilelang.compile(function, target={"kind": "cuda", "arch": "sm_90a"}, execution_backend="tvm_ffi")
    print(time.perf_counter() - start)


def timed(command):
    """The whole process's seconds, and those that it printed."""
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "XDG_CACHE_HOME": cache, "TILELANG_DISABLE_CACHE": "1", "CUDA_CACHE_DISABLE": "1"}
        start = time.perf_counter()
        output = subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout
        return time.perf_counter() - start, float(output.split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tilelang-python", required=True)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Kernel | Whole process | TileLang | Ratio | Compiler alone | TileLang | Ratio |")
    print("|---|---|---|---|---|---|---|")
    for sample, factory, arguments in KERNELS:
        child = ["--child", json.dumps([str(ROOT / "samples" / f"{sample}.py"), factory, arguments])]
        commands = [
            [ROOT / "build/bin/tilescope", "run", __file__, "--arch", "sm_90a", "--", *child],
            [options.tilelang_python, __file__, *child],
        ]
        runs = [[timed(command) for _ in range(options.repeats)] for command in commands]
        ours, theirs = ([min(column) for column in zip(*times, strict=True)] for times in runs)
        cells = [f"{a:.2f} s | {b:.2f} s | {b / a:.1f}×" for a, b in zip(ours, theirs, strict=True)]
        print(f"| {sample} | {' | '.join(cells)} |")


if __name__ == "__main__":
    compile_once(*json.loads(sys.argv[2])) if sys.argv[1:2] == ["--child"] else main()
