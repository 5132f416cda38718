"""TileLang's examples at their default sizes, compiled by Tilescope and by TileLang from the same files.

Each script's own check must pass under both, and the two must agree on every tensor, before anything is timed.
"""

import argparse
import contextlib
import math
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from multiprocessing import Pipe
from pathlib import Path

from gpu_timing import CHECKOUT, Timing, in_turns, using_gpu

EXAMPLES = [
    "example_gemm",
    "example_tilelang_gemm_fp8",
    "example_tilelang_gemm_splitk",
    "example_grouped_gemm_fwd",
    "example_mha_fwd_bshd",
    "example_gqa_bwd",
    "example_gqa_decode",
    "example_mla_decode",
    "example_convolution",
    "example_mamba_chunk_scan",
    "rms_norm",
    "example_per_token_cast_to_fp8",
]
CONTENDER = Path(__file__).with_name("contender.py")
OURS = [CHECKOUT / "build/bin/tilescope", "run", CONTENDER, "--device", "gpu", "--python", sys.executable, "--"]
# The norm of the difference over that of the tensor. An FP8 output that rounds the other way is off by a tenth.
AGREEMENT = 1e-2


class Failure(Exception):
    """A script failed, or its results were not the same under both compilers."""


class Contender:
    """A process in which one compiler runs one script."""

    def __init__(self, command, script, cleanup):
        self._log = cleanup.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        self._connection, theirs = Pipe()
        with theirs:
            command = [*command, str(theirs.fileno()), script]
            process = subprocess.Popen(command, stdout=self._log, stderr=self._log, pass_fds=[theirs.fileno()])
        cleanup.callback(process.kill)

    def wait_until_ready(self):
        try:
            self.calls = self._connection.recv()
        except EOFError:
            self._log.seek(0)
            raise Failure(self._log.read()[-1500:]) from None

    def replay(self, index):
        self._connection.send(index)
        return self._connection.recv()


def start(script, tilelang_python, cleanup):
    commands = [OURS, [tilelang_python, CONTENDER]] if tilelang_python else [OURS]
    return [Contender(command, script, cleanup) for command in commands]


def require_agreement(ours, theirs):
    for (name, our_tensors), (_, their_tensors) in zip(ours.calls, theirs.calls, strict=True):
        for position, (a, b) in enumerate(zip(our_tensors, their_tensors, strict=True)):
            distance, size = math.dist(a, b), math.hypot(*b)
            if not distance <= AGREEMENT * size:
                raise Failure(f"the compilers differ by {distance:g} in {size:g} on tensor {position} of {name}")


def prepare(contenders):
    for contender in contenders:
        contender.wait_until_ready()
    for other in contenders[1:]:
        require_agreement(contenders[0], other)


def time_kernels(contenders):
    """For each kernel of the script, its name and a Timing for each contender."""
    return [
        (name, in_turns(*(partial(contender.replay, index) for contender in contenders)))
        for index, (name, _) in enumerate(contenders[0].calls)
    ]


def print_row(label, times):
    ratio = [f"{times[1] / times[0]:.2f}"] if len(times) > 1 else []
    cells = [str(time) if isinstance(time, Timing) else f"{time:,.1f}" for time in times]
    print("|", " | ".join([label, *cells, *ratio]), "|", flush=True)


def print_example(name, kernels):
    """Returns its ratio, which for several kernels is that of their sums."""
    totals = [sum(times) for times in zip(*(times for _, times in kernels), strict=True)]
    print_row(f"`{name}`", kernels[0][1] if len(kernels) == 1 else totals)
    for kernel, times in kernels if len(kernels) > 1 else []:
        print_row(f"… `{kernel}`", times)
    return totals[-1] / totals[0]


def report(folder, tilelang_python, names=EXAMPLES):
    """Prints the table, and returns whether every example could be timed."""
    with contextlib.ExitStack() as cleanup:
        folder = Path(folder).resolve()
        contests = {name: start(next(folder.rglob(f"{name}.py")), tilelang_python, cleanup) for name in names}
        for name in names:
            try:
                prepare(contests[name])
            except Failure as failure:
                print(f"{name} failed: {failure}", file=sys.stderr)
                del contests[name]
        print("| Example | Tilescope µs | TileLang µs | Ratio |\n|---|---|---|---|")
        with using_gpu(alone=True):
            ratios = [print_example(name, time_kernels(contenders)) for name, contenders in contests.items()]
    if tilelang_python and len(ratios) == len(names):
        print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} |")
    return len(ratios) == len(names)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="TileLang's examples folder")
    parser.add_argument("names", nargs="*", default=EXAMPLES)
    parser.add_argument("--tilelang-python", help="a Python with the real TileLang; without it only ours are timed")
    options = parser.parse_args()
    sys.exit(0 if report(options.folder, options.tilelang_python, options.names) else 1)


if __name__ == "__main__":
    main()
