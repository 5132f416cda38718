"""Compares the wavefronts that `tilescope layout` predicts with Nsight Compute's counters.

    python tests/bench/wavefronts.py build/bin/tilescope

Needs a GPU, nvcc, and ncu with access to the counters. Prints a Markdown table; exits with 1 if a row disagrees.
Each pattern is a one-warp kernel that makes one access in a loop. It is launched with two trip counts, and the
difference of the two counts, divided by the extra trips, leaves out whatever else the kernel does.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

METRIC = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"
TRIPS = (1024, 3072)


class Pattern(NamedTuple):
    operation: str  # "load", "store", "ldmatrix" or "stmatrix"
    size: int  # bytes for each lane; for a matrix operation, of its registers
    address: str  # of lane `tid`, in bytes
    meaning: str


PATTERNS = [
    Pattern("load", 2, "tid * 2", "consecutive"),
    Pattern("load", 2, "tid * 64", "a column of 64-byte rows"),
    Pattern("store", 2, "tid * 8", "every fourth element"),
    Pattern("load", 4, "tid * 4", "consecutive"),
    Pattern("load", 4, "tid // 32 * 4", "broadcast"),
    Pattern("load", 4, "tid * 8", "every second element"),
    Pattern("load", 4, "tid * 128", "a column of 128-byte rows"),
    Pattern("load", 4, "tid * 132", "the same, padded by 4 bytes"),
    Pattern("store", 4, "tid // 4 * 128 + tid % 4 * 4", "an mma accumulator into 128-byte rows"),
    Pattern("load", 8, "tid * 8", "consecutive"),
    Pattern("load", 8, "tid // 2 * 8", "neighbours share an address"),
    Pattern("load", 8, "tid % 16 * 8", "half-warps share addresses"),
    Pattern("load", 8, "tid * 32", "every fourth pair"),
    Pattern("store", 8, "tid * 16", "every second pair"),
    Pattern("store", 8, "tid // 2 * 8", "neighbours share an address"),
    Pattern("load", 16, "tid * 16", "consecutive"),
    Pattern("load", 16, "tid // 32 * 16", "broadcast"),
    Pattern("load", 16, "tid // 4 * 16", "groups of four share an address"),
    Pattern("load", 16, "tid % 8 * 16", "quarter-warps share addresses"),
    Pattern("load", 16, "tid // 2 * 128", "a column, neighbours share an address"),
    Pattern("load", 16, "tid * 128", "a column of 128-byte rows"),
    Pattern("store", 16, "tid * 16", "consecutive"),
    Pattern("store", 16, "tid * 64", "a column of 64-byte rows"),
    Pattern("store", 16, "tid * 144", "a column of rows padded to 144 bytes"),
    Pattern("ldmatrix", 16, "tid % 16 * 128 + tid // 16 * 16", "128-byte rows"),
    Pattern("ldmatrix", 16, "tid % 16 * 128 + (tid // 16 ^ tid % 8) * 16", "128-byte rows, swizzled"),
    Pattern("ldmatrix", 8, "tid % 16 * 64", "64-byte rows"),
    Pattern("ldmatrix", 4, "tid % 8 * 16", "16-byte rows"),
    Pattern("stmatrix", 16, "tid % 16 * 32 + tid // 16 * 16", "32-byte rows"),
    Pattern("stmatrix", 16, "tid % 16 * 128 + (tid // 16 ^ tid % 8) * 16", "128-byte rows, swizzled"),
]


def kernel_text(number: int, pattern: Pattern) -> str:
    """`step` is 0 when it runs, but keeps the CUDA compiler from moving the access out of the loop."""
    dtype, width = ("uint16", 2) if pattern.size == 2 else ("uint32", 4)
    count = pattern.size // width
    row = 16 // width if "matrix" in pattern.operation else count
    shared = f"S{number}[k * step * 8 + ({pattern.address}) // {width}:+{row}]"
    operands = (shared, "r") if pattern.operation in ("load", "ldmatrix") else ("r", shared)
    name = pattern.operation if "matrix" in pattern.operation else "move"
    return f"""
@kernel(grid=(1, 1, 1), threads=32)
def pattern{number}(bx, by, bz, tid):
    S{number} = shared({dtype}, ({8192 // width},), alignment=128)
    r = local({dtype}, ({count},))
    total = local(uint32, ())
    total = uint32(0)
    for i in unrolled({count}):
        r[i] = {dtype}(tid + i)
    for k in range(trips):
        {name}({", ".join(operands)})
        for i in unrolled({count}):
            total = total + uint32(r[i])
    Out[tid] = total
"""


def module_text(arch: str) -> str:
    head = f'module(name="patterns", arch="{arch}")\nOut = tensor(uint32, (32,))\n'
    head += "trips = scalar(int32)\nstep = scalar(int32)\n"
    return head + "".join(kernel_text(number, pattern) for number, pattern in enumerate(PATTERNS))


def output_of(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def predict(tilescope: str, module: Path) -> list[dict[str, int]]:
    layouts = (output_of(tilescope, "layout", module, "--buffer", f"S{n}", "--json") for n in range(len(PATTERNS)))
    return [json.loads(layout)["accesses"][0] for layout in layouts]


def measure(tilescope: str, module: Path, arch: str) -> list[float]:
    launches = "".join(
        f"pattern{n}_kernel<<<1, 32, 8192>>>(out, {trips}, 0);\n" for n in range(len(PATTERNS)) for trips in TRIPS
    )
    main = f"int main() {{ unsigned* out; cudaMalloc(&out, 128);\n{launches} return cudaDeviceSynchronize(); }}\n"
    source, program = module.with_suffix(".cu"), module.with_suffix("")
    source.write_text(output_of(tilescope, "emit", module) + main)
    output_of("nvcc", f"-arch={arch}", "-o", program, source)
    report = output_of("ncu", "--csv", "--clock-control", "none", "--metrics", METRIC, program)
    rows = csv.DictReader(line for line in report.splitlines() if line.startswith('"'))
    counts = [float(row["Metric Value"].replace(",", "")) for row in rows]
    return [(more - fewer) / (TRIPS[1] - TRIPS[0]) for fewer, more in zip(counts[::2], counts[1::2], strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tilescope")
    parser.add_argument("--arch", default="sm_90a")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        module = Path(folder) / "patterns.tile"
        module.write_text(module_text(args.arch))
        predictions = predict(args.tilescope, module)
        measurements = measure(args.tilescope, module, args.arch)

    print("| Access | Pattern | Byte address of lane `tid` | Ideal | Predicted | Measured |\n|---|---|---|---|---|---|")
    disagreements = 0
    for pattern, predicted, measured in zip(PATTERNS, predictions, measurements, strict=True):
        matrix = "matrix" in pattern.operation
        access = f"{pattern.operation}.x{pattern.size // 4}" if matrix else f"{pattern.size}-byte {pattern.operation}"
        counts = f"{predicted['ideal_wavefronts']} | {predicted['wavefronts']} | {measured:.2f}"
        print(f"| {access} | {pattern.meaning} | `{pattern.address}` | {counts} |")
        disagreements += abs(measured - predicted["wavefronts"]) > 0.05
    print(f"\n{len(PATTERNS) - disagreements} of {len(PATTERNS)} agree")
    return 1 if disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
