"""How each command's CPU time grows with its input, on generated kernels of a usual size and of ten times that.

The kernels are traced once, and the commands are given the source snapshot, so only `trace` includes Python.
"""

import argparse
import os
import resource
import subprocess
import tempfile
import textwrap
from pathlib import Path

TILESCOPE = Path(__file__).resolve().parents[2] / "build/bin/tilescope"


def kernel(body, blocks=2):
    """A script whose kernel reads the rows of X, and writes those of Y from the fragment `rows`."""
    return f"""import tilelang
import tilelang.language as T

@T.prim_func
def generated(X: T.Tensor(({blocks} * 64, 256), "float16"), Y: T.Tensor(({blocks} * 64, 64), "float16")):
    with T.Kernel({blocks}, threads=128) as block:
        tile = T.alloc_shared((64, 64), "float16")
        rows = T.alloc_fragment((64, 64), "float32")
        T.copy(X[block * 64, 0], tile)
        T.copy(tile, rows)
{textwrap.indent(body, " " * 8)}
        T.copy(rows, Y[block * 64, 0])
"""


def repeated(text, count):
    return "".join(textwrap.dedent(text).format(n=n, next=n + 1) for n in range(count))


PRODUCT = """
    weights{n} = T.alloc_shared((64, 64), "float16")
    for k in T.Pipelined(4, num_stages=2):
        T.copy(X[block * 64, k * 64], weights{n})
        T.gemm(tile, weights{n}, rows, transpose_B=True)
    for i, j in T.Parallel(64, 64):
        rows[i, j] = rows[i, j] / 16
"""
NORMALISATION = """
    largest{n} = T.alloc_fragment((64,), "float32")
    T.reduce_absmax(rows, largest{n}, dim=1)
    for i, j in T.Parallel(64, 64):
        rows[i, j] = rows[i, j] / (largest{n}[i] + 1) + 0.25
"""
EXCHANGE = """
    swap{n} = T.alloc_shared((64, 64), "float32")
    T.copy(rows, swap{n})
    for i, j in T.Parallel(64, 64):
        rows[i, j] = swap{n}[j, (i + {n}) % 64]
"""
BRANCH = """
    column{next} = (column{n} * 5 + {n}) % 192
    if column{next} % 3 != 1:
        for i, j in T.Parallel(64, 64):
            rows[i, j] += X[block * 64 + i, column{next} + j]
"""
LOOP_STEP = """
    scores{n} = T.alloc_fragment((64, 64), "float32")
    halves{n} = T.alloc_fragment((64, 64), "float16")
    T.gemm(tile, keys, scores{n}, transpose_B=True, clear_accum=True)
    for i, j in T.Parallel(64, 64):
        halves{n}[i, j] = scores{n}[i, j] / (64 + {n})
    T.gemm(halves{n}, keys, rows)
"""
LOOP = """
keys = T.alloc_shared((64, 64), "float16")
for k in T.Pipelined(4, num_stages=2):
    T.copy(X[block * 64, k * 64], keys)"""
LONG_LOOP = """
for k in T.serial({count}):
    T.copy(X[block * 64, k % 4 * 64], tile)
    for i, j in T.Parallel(64, 64):
        rows[i, j] = rows[i, j] / 2 + tile[j, i]
"""

# Each takes the factor by which it is larger than usual.
KERNELS = {
    "pipelined loops": lambda scale: kernel(repeated(PRODUCT, 2 * scale)),
    "gemms in one loop": lambda scale: kernel(LOOP + textwrap.indent(repeated(LOOP_STEP, 2 * scale), "    ")),
    "reductions": lambda scale: kernel(repeated(NORMALISATION, 8 * scale)),
    "shared tiles": lambda scale: kernel(repeated(EXCHANGE, 8 * scale)),
    "branches": lambda scale: kernel("column0 = block" + repeated(BRANCH, 10 * scale)),
    "iterations": lambda scale: kernel(LONG_LOOP.format(count=64 * scale)),
    "blocks": lambda scale: kernel(repeated(PRODUCT, 1), blocks=128 * scale),
}
COMMANDS = {
    "passes": ["passes"],
    "emit": ["emit"],
    "verify": ["verify", "--device", "sim"],
    "check": ["check"],
    "layout": ["layout", "--buffer", "tile"],
    "timeline": ["timeline", "--device", "sim", "--trace", os.devnull],
    "debug": ["debug", "--at", "last", "--do", "step,continue"],
    "history": ["history", "--at", "last", "--element", "Y[5, 7]"],
}


def cpu_milliseconds(*arguments):
    """With an empty cache."""
    command = [TILESCOPE, *arguments, "--arch", "sm_90a"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "TILESCOPE_CACHE_DIR": cache}
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if process.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, arguments))} failed:\n{process.stdout[-1000:]}{process.stderr[-1000:]}")
    return 1e3 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def time_commands(text, folder, commands):
    folder.mkdir(exist_ok=True)
    (folder / "generated.py").write_text(text)
    times = [cpu_milliseconds("passes", folder / "generated.py", "--dump", folder)]
    return times + [cpu_milliseconds(*COMMANDS[name], folder / "00-source.tile") for name in commands]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", nargs="+", choices=KERNELS, default=list(KERNELS))
    parser.add_argument("--commands", nargs="*", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--scale", type=int, default=10)
    parser.add_argument("--keep", type=Path, help="a folder for the kernels and their snapshots")
    options = parser.parse_args()
    print(f"| More | trace | {' | '.join(options.commands)} |\n|{'---|' * (len(options.commands) + 2)}")
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.kernels:
            folder = (options.keep or Path(temporary)) / name.replace(" ", "-")
            usual, large = (
                time_commands(KERNELS[name](scale), Path(f"{folder}-{scale}"), options.commands)
                for scale in (1, options.scale)
            )
            cells = [f"{a:.0f} → {b:,.0f}" for a, b in zip(usual, large, strict=True)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
