#!/usr/bin/env python3
"""Runs Tilescope on every kernel file of some folders, and reports how far each one gets.

A file counts at a stage only if it has kernels and all of them reach that stage. An exit status alone never counts.
"""

from __future__ import annotations

import argparse
import collections
import dataclasses
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parents[1] / "build" / "bin" / "tilescope"
MAKES_KERNEL = re.compile(rb"\bwith\s+[\w.]*Kernel\(|@hidet\.script|\bscript_module\(")


@dataclasses.dataclass
class Result:
    file: str
    kernels: int = 0
    lowered: bool = False
    assembled: bool = False
    verified: bool = False
    partial: bool = False
    wrong: bool = False
    own_check: str = "not run"
    reason: str = ""  # what kept it from the next stage
    line: str = ""  # where
    seconds: float = 0
    ran_out_of_memory: bool = False

    def explain(self, diagnostic: dict[str, Any]) -> None:
        self.ran_out_of_memory |= "out of memory" in diagnostic["message"]
        if not self.reason:
            self.reason = f"[{diagnostic['kind']}] {diagnostic['message'].splitlines()[0]}"[:300]
            self.line = f"{Path(diagnostic['file']).name}:{diagnostic['line']}" if diagnostic["line"] else ""


def find_files(paths: list[Path], exclude: list[str]) -> list[Path]:
    files = []
    for path in paths:
        found = sorted(file for file in path.rglob("*.py") if MAKES_KERNEL.search(file.read_bytes()))
        files += found if path.is_dir() else [path]
    return [file for file in files if not any(re.search(pattern, str(file)) for pattern in exclude)]


def run(command: list[str], file: Path, options: argparse.Namespace, result: Result) -> list[dict[str, Any]]:
    """Returns the file's kernels, or none if something kept one of them from being traced."""
    words = [str(options.tilescope.resolve()), *command, str(file.resolve()), "--json", *options.passed_on]
    words += ["--script-limit", str(options.limit * 0.6)]
    environment = {"OMP_NUM_THREADS": "2", **os.environ}
    # Scripts leave files where they run.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        try:
            finished = subprocess.run(
                words, stdout=subprocess.PIPE, stderr=log, cwd=folder, env=environment, timeout=options.limit
            )
            output, failure = finished.stdout, f"exit status {finished.returncode}"
        except subprocess.TimeoutExpired:
            output, failure = b"", f"not done after {options.limit:g} s"
        log.seek(0)
        messages = log.read()
    if options.logs:
        (options.logs / f"{result.file.replace(os.sep, '_')}.{command[0]}.log").write_bytes(messages + output)
    if not output:
        last = messages.decode(errors="replace").strip().splitlines()[-1:] if failure.startswith("exit") else []
        result.reason = result.reason or ": ".join([failure, *last])[:300]
        return []
    report = json.loads(output)
    errors = [diagnostic for diagnostic in report["diagnostics"] if diagnostic["severity"] == "error"]
    errors += [
        error for kernel in report["kernels"] for error in kernel.get("diagnostics", [kernel.get("error")]) if error
    ]
    for diagnostic in errors:
        result.explain(diagnostic)
    for kernel in report["kernels"]:
        if not kernel.get("passed", True):
            details = [kernel["summary"], *kernel["notes"][-1:], kernel["own_check_detail"]]
            result.reason = result.reason or " ".join(details).strip()[:400]
    for diagnostic in report["diagnostics"]:
        result.explain(diagnostic)
    result.kernels = len(report["kernels"])
    if not result.kernels:
        result.reason = result.reason or "the file yields no kernel by itself"
    traced = all(diagnostic["severity"] != "error" for diagnostic in report["diagnostics"])
    return report["kernels"] if traced else []


def examine(file: Path, options: argparse.Namespace) -> Result:
    result = Result(os.path.relpath(file, options.root))
    start = time.monotonic()
    if start > options.end:
        result.reason = "not tried, for lack of time"
        return result

    def every(kernels: list[dict[str, Any]], field: str) -> bool:
        return bool(kernels) and all(kernel[field] for kernel in kernels)

    # On a GPU, verifying assembles too, and that saves running the script twice.
    if options.device != "gpu":
        kernels = run(["passes", "--assemble"], file, options, result)
        result.lowered, result.assembled = every(kernels, "lowered"), every(kernels, "assembled")
    if options.device == "gpu" or (options.device == "sim" and result.lowered):
        command = ["verify", "--device", options.device, "--budget", str(options.budget)]
        kernels = run(command + ([] if options.blame else ["--quick"]), file, options, result)
        if options.device == "gpu":
            result.lowered, result.assembled = every(kernels, "lowered"), every(kernels, "assembled")
        result.verified = every(kernels, "passed")
        result.partial = result.verified and not every(kernels, "complete")
        result.wrong = any(kernel["mismatches"] and not kernel["diagnostics"] for kernel in kernels)
        checks = {kernel["own_check"] for kernel in kernels}
        result.own_check = "failed" if "failed" in checks else "passed" if "passed" in checks else "not run"
    result.seconds = round(time.monotonic() - start, 1)
    return result


def examine_all(files: list[Path], options: argparse.Namespace) -> list[Result]:
    def examine_and_tell(file: Path) -> Result:
        result = examine(file, options)
        print(f"{result.seconds:5.1f} s  {result.file}  {result.reason[:100]}", file=sys.stderr, flush=True)
        return result

    # An earlier run's results tell which files are slow, and those go first.
    if options.json and options.json.exists():
        seconds = {result["file"]: result["seconds"] for result in json.loads(options.json.read_text())}
        files = sorted(files, key=lambda file: -seconds.get(os.path.relpath(file, options.root), 0))
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(examine_and_tell, files))
    # Jobs share the GPU's memory, so a file that ran out of it gets another try with less company.
    crowded = [index for index, result in enumerate(results) if result.ran_out_of_memory]
    with ThreadPoolExecutor(3) as pool:
        for index, result in zip(crowded, pool.map(examine_and_tell, [files[i] for i in crowded]), strict=True):
            results[index] = result if result.seconds else results[index]
    return sorted(results, key=lambda result: result.file)


def print_report(results: list[Result], options: argparse.Namespace) -> None:
    by_reason = collections.defaultdict(list)
    for result in results:
        if result.reason:
            reached = result.verified if options.device != "none" else result.assembled
            by_reason[reached, result.reason].append(f"{result.file} {result.line}".strip())
    for (reached, reason), files in sorted(by_reason.items(), key=lambda item: (item[0][0], -len(item[1]), item[0][1])):
        print(f"{'(counted) ' if reached else ''}{reason}", *files, sep="\n    ")

    def count(field: str, value: object = True) -> int:
        return sum(getattr(result, field) == value for result in results)

    print(f"\n{len(results)} files: {count('lowered')} lowered, {count('assembled')} assembled")
    if options.device != "none":
        where = "on the GPU" if options.device == "gpu" else "on the simulator"
        print(
            f"Verify {where}: {count('verified')} passed ({count('partial')} of them partial), {count('wrong')} wrong"
        )
        print(f"own check: {count('own_check', 'passed')} passed, {count('own_check', 'failed')} failed")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options, such as --arch, go to tilescope.")
    parser.add_argument("paths", nargs="+", type=Path, metavar="FOLDER_OR_FILE")
    parser.add_argument(
        "--device",
        choices=["none", "sim", "gpu"],
        default="none",
        help="where to verify; none only lowers and assembles",
    )
    parser.add_argument("--exclude", action="append", default=[], metavar="REGEX", help="leaves out matching paths")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--limit", type=float, default=75, help="seconds for one file")
    parser.add_argument("--total", type=float, default=float("inf"), help="seconds after which no file is started")
    parser.add_argument("--budget", type=float, default=4, help="seconds for simulating one kernel")
    parser.add_argument("--blame", action="store_true", help="after a mismatch, look for the first wrong pass")
    parser.add_argument("--json", type=Path, metavar="FILE", help="keeps each file's result, and orders the next run")
    parser.add_argument("--logs", type=Path, metavar="DIR", help="keeps each file's output there")
    parser.add_argument("--tilescope", type=Path, default=PROGRAM)
    options, passed_on = parser.parse_known_args()
    options.passed_on = passed_on
    if missing := [path for path in [*options.paths, options.tilescope] if not path.exists()]:
        parser.error(f"{missing[0]} does not exist")
    options.end = time.monotonic() + options.total
    options.root = os.path.commonpath([(path if path.is_dir() else path.parent).absolute() for path in options.paths])
    return options


def main() -> int:
    options = parse_options()
    if options.logs:
        options.logs.mkdir(parents=True, exist_ok=True)
    results = examine_all(find_files(options.paths, options.exclude), options)
    print_report(results, options)
    if options.json:
        options.json.write_text(json.dumps([dataclasses.asdict(result) for result in results], indent=1))
    return int(any(result.wrong for result in results))


if __name__ == "__main__":
    sys.exit(main())
