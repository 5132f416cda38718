"""TileLang's examples at their default sizes, compiled by Tilescope and by TileLang from the same files.

Each script's own check must pass under both, and the two must agree on every tensor, before anything is timed.
"""

import argparse
import contextlib
import statistics
import sys
from functools import partial
from pathlib import Path

from gpu_timing import Timing, in_turns, using_gpu
from two_compilers import Failure, prepare, start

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
