"""How long a user waits, beside TileLang and Triton's interpreter: medians, with half the interquartile range.

Build first with `ninja -C build programs bench_saving`. TileLang's environment needs nvcc on the path.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from examples_vs_tilelang import EXAMPLES
from gpu_timing import CHECKOUT, Timing, in_turns, using_gpu
from waiting_probes import ANSWER

TILESCOPE = CHECKOUT / "build/bin/tilescope"
PROBES = Path(__file__).with_name("waiting_probes.py")
SIMULATOR_CORES = 2


def output_of(command, cache, cores=None):
    """`cache` is the folder for every compiler's caches."""
    caches = {name: Path(cache) / name for name in ("TILESCOPE_CACHE_DIR", "TILELANG_CACHE_DIR", "CUDA_CACHE_PATH")}
    environment = {**os.environ, **caches, "TILESCOPE_PYTHON": sys.executable}
    confine = cores and (lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores]))
    process = subprocess.run(command, env=environment, capture_output=True, text=True, preexec_fn=confine)
    if process.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{process.stderr[-2000:]}")
    return process.stdout


def cold_output_of(command, cores=None):
    with tempfile.TemporaryDirectory() as cache:
        return output_of(command, cache, cores)


def ours(*probe, options=()):
    return [TILESCOPE, "run", PROBES, *options, "--", *probe]


def next_answer(lines):
    return json.loads(next(line for line in lines if line.startswith(ANSWER)).removeprefix(ANSWER))


def answer_in(output):
    return next_answer(output.splitlines())


def milliseconds(seconds):
    return Timing([1e3 * each for each in seconds])


def print_row(label, own, peer=None, peer_name="TileLang", unit="ms"):
    beside = f"{peer_name} {peer} {unit} | {peer / own:.1f}×" if peer else "|"
    print(f"| {label} | {own} {unit} | {beside} |", flush=True)


def print_skipped(label, reason):
    print(f"| {label} | skipped: {reason} | | |", flush=True)


@dataclass
class Waiting:
    gemm: Path
    attention: Path
    examples: list
    tilelang_python: str | None
    repeats: int

    def passes(self):
        for file in (self.gemm, self.attention):
            runs = [
                json.loads(cold_output_of([TILESCOPE, "passes", file, "--kernel", "0", "--json"]))
                for _ in range(self.repeats)
            ]
            totals = [sum(each["ms"] for each in run["kernels"][0]["passes"]) for run in runs]
            print_row(f"All passes, `{file.name}`", Timing(totals))

    def _to_cubin(self, file):
        """For each compiler, its runs with empty caches, and those that follow each on the same caches."""
        commands = [ours("first_cubin", file, options=("--arch", "sm_90a", "--device", "sim"))]
        commands += [[self.tilelang_python, PROBES, "first_cubin", file]] if self.tilelang_python else []
        cold, cached = [[] for _ in commands], [[] for _ in commands]
        for _ in range(self.repeats):
            for side, command in enumerate(commands):
                with tempfile.TemporaryDirectory() as cache:
                    cold[side].append(answer_in(output_of(command, cache)))
                    if file == self.examples[0]:
                        cached[side].append(answer_in(output_of(command, cache)))
        return cold, cached

    def cubin(self):
        rows = []
        for file in self.examples:
            cold, cached = self._to_cubin(file)
            rows.append([milliseconds(side) for side in cold])
            print_row(f"Source to cubin, cold, `{file.name}`", *rows[-1])
            if cached[0]:
                print_row("… and from the disk cache", *map(milliseconds, cached))
        own, *peer = (statistics.geometric_mean(side) for side in zip(*rows, strict=True))
        beside = f"TileLang {peer[0]:,.0f} ms | {peer[0] / own:.1f}×" if peer else "|"
        print(f"| Source to cubin, cold: geometric mean of {len(rows)} | {own:,.0f} ms | {beside} |", flush=True)

    def _in_window(self, file, saves, *more):
        """The seconds to each kind of result that bench_saving saw."""
        with tempfile.TemporaryDirectory() as folder:
            for neighbour in {file, *file.parent.glob("*.py")}:
                shutil.copyfile(neighbour, Path(folder, neighbour.name))
            start = time.monotonic()
            output = cold_output_of([TILESCOPE.with_name("bench_saving"), Path(folder, file.name), str(saves), *more])
        seen = {}
        for line in output.splitlines():
            for kind, seconds in json.loads(line).items():
                seen.setdefault(kind, []).append(seconds - start if kind == "first diff at" else seconds)
        return seen

    def start(self):
        for file in (self.gemm, self.attention):
            firsts = [self._in_window(file, 0)["first diff at"][0] for _ in range(self.repeats)]
            print_row(f"Start to first diff, `{file.name}`", milliseconds(firsts))
        timed_import = "import time; start = time.monotonic(); import torch; print(time.monotonic() - start)"
        imports = [float(cold_output_of([sys.executable, "-c", timed_import])) for _ in range(self.repeats)]
        print_row("… of which `import torch`, for a file that starts with it", milliseconds(imports))

    def save(self):
        for file in (self.gemm, self.attention):
            views = self._in_window(file, 2 * self.repeats)["views"]
            print_row(f"Save to refreshed views, `{file.name}`", milliseconds(views))

    def verdict(self):
        label = f"Save to GPU verdict, `{self.gemm.name}`"
        if not torch.cuda.is_available():
            return print_skipped(label, "no GPU")
        with using_gpu(alone=True):
            seen = self._in_window(self.gemm, self.repeats, "verify")
        print_row(label, milliseconds(seen["gpu verdict"]))
        print_row("… of which the views", milliseconds(seen["views"]))

    def simulation(self):
        def runs_of(command):
            return [answer_in(cold_output_of(command, SIMULATOR_CORES)) for _ in range(self.repeats)]

        runs = {
            at: runs_of(ours("simulation", self.gemm, options=("--device", "sim", "--arch", "sm_90a", "--at", at)))
            for at in ("source", "last")
        }
        interpreted = runs_of([sys.executable, PROBES, "interpretation", *map(str, runs["last"][0]["sizes"])])
        for at, own in runs.items():
            times = [milliseconds([run["seconds"] for run in side]) for side in (own, interpreted)]
            print_row(f"Simulating `{self.gemm.name}`, {at} snapshot", *times, "Triton's interpreter")

    def calls(self):
        if not torch.cuda.is_available():
            return print_skipped("A call from Python", "no GPU")
        commands = [ours("calls", options=("--device", "gpu"))]
        commands += [[self.tilelang_python, PROBES, "calls"]] if self.tilelang_python else []
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        environment = {**os.environ, "TILESCOPE_PYTHON": sys.executable}
        with contextlib.ExitStack() as cleanup:
            sides = [cleanup.enter_context(subprocess.Popen(each, env=environment, **pipes)) for each in commands]
            ways, *_ = [next_answer(side.stdout) for side in sides]
            with using_gpu(alone=True):
                for way in ways:
                    times = in_turns(*(partial(microseconds_of_call, side, way) for side in sides))
                    print_row(f"Calling {way}", *times, unit="µs")


def microseconds_of_call(probe, way):
    print(way, file=probe.stdin, flush=True)
    return 1e6 * next_answer(probe.stdout)


ROWS = ["passes", "cubin", "start", "save", "verdict", "simulation", "calls"]


def report(examples=None, tilelang_python=None, gemm=None, attention=None, repeats=5, rows=ROWS):
    """Prints the table. `examples` is TileLang's examples folder; without it and the two files, samples stand in."""
    samples = [CHECKOUT / "samples" / f"{name}.py" for name in ("gemm", "flash_attention", "rms_norm")]
    files = [next(Path(examples).resolve().rglob(f"{name}.py")) for name in EXAMPLES] if examples else samples
    gemm, attention = (Path(file).resolve() for file in (gemm or samples[0], attention or samples[1]))
    waiting = Waiting(gemm, attention, files, tilelang_python, repeats)
    print("| Waiting for | Tilescope | Peer | Ratio |\n|---|---|---|---|")
    for row in rows:
        getattr(waiting, row)()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", help="TileLang's examples folder, for the way from source to cubin")
    parser.add_argument("--tilelang-python", help="a Python with the real TileLang; without it only ours are timed")
    parser.add_argument("--gemm", help="a script that calls one float16 GEMM on two matrices")
    parser.add_argument("--attention", help="a script whose first kernel is attention")
    parser.add_argument("--repeats", type=int, default=5, choices=range(2, 100), metavar="N")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    report(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
