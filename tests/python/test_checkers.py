"""`check`, `debug` and `history` on whole files, with the bugs and the mends of the tutorial."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUGS = ROOT / "samples" / "bugs"

TILE_KERNEL = """\
import tilelang
import tilelang.language as T

@T.prim_func
def kernel(X: T.Tensor((64, 64), "float16"), Y: T.Tensor((64, 64), "float32")):
    with T.Kernel(1, threads=128):
        tile = T.alloc_shared((64, 64), "float16")
{body}

tilelang.compile(kernel, out_idx=[1])
"""


def expect_marked_fault(tilescope, path):
    """The first error has the kind and a line that `# FAULT: kind` marks, and every marked line is named."""
    lines = path.read_text().splitlines()
    marks = {number: mark[1] for number, line in enumerate(lines, 1) if (mark := re.search(r"# FAULT: (\S+)", line))}
    result = tilescope("check", path)
    output = result.stdout + result.stderr
    assert result.returncode in (1, 2), output
    line, kind = re.search(r":(\d+):\d+: error: \[([\w-]+)\]", output).groups()
    assert marks.get(int(line)) == kind, output
    assert marks.keys() <= {int(line) for line in re.findall(r":(\d+):\d+: (?:error|note):", output)}, output


@pytest.mark.parametrize("path", sorted((ROOT / "tests" / "cases" / "faults").glob("*.py")), ids=lambda path: path.stem)
def test_fault_is_found_on_its_line(tilescope, path):
    expect_marked_fault(tilescope, path)


@pytest.mark.parametrize(
    "body",
    [
        ["T.async_copy(X, tile)  # FAULT: race", "T.copy(tile, Y)  # FAULT: race"],
        [
            "loaded = T.alloc_barrier(128)",
            "T.tma_copy(X, tile, barrier=loaded)  # FAULT: race",
            "T.mbarrier_arrive(loaded)",
            "T.copy(tile, Y)  # FAULT: race",
        ],
        [
            "total = T.alloc_fragment((64, 64), 'float32')",
            "T.copy(X, tile)",
            "T.wgmma_gemm(tile, tile, total, clear_accum=True)  # FAULT: race",
            "T.copy(total, Y)  # FAULT: race",
        ],
    ],
    ids=["cp.async", "tma", "wgmma"],
)
def test_tile_operation_that_lacks_its_wait_races(tilescope, write, body):
    expect_marked_fault(tilescope, write(TILE_KERNEL.format(body="\n".join(" " * 8 + line for line in body))))


@pytest.mark.parametrize("name", ["batched_gemm", "int8_tcgen05_gemm", "rms_norm", "split_k_gemm", "transpose"])
def test_sample_has_no_finding_at_any_snapshot(report, name):
    for kernel in report("check", ROOT / "samples" / f"{name}.py", "--at", "all")["kernels"]:
        assert kernel["complete"]
        assert kernel["findings"] == []


def edited(write, name, old, new):
    text = (BUGS / name).read_text()
    assert old in text
    return write(text.replace(old, new))


def first_finding(report, path):
    finding = report("check", path, status=1)["kernels"][0]["findings"][0]
    return finding["kind"], finding["line"]


def test_the_race_needs_its_barrier_outside_the_branch(report, write):
    assert first_finding(report, BUGS / "race.py") == ("race", 25)
    end = "threadIdx.x + half]\n"
    inside = edited(write, "race.py", end, end + " " * 16 + "syncthreads()\n")
    assert first_finding(report, inside) == ("divergent-barrier", 26)
    report("check", edited(write, "race.py", end, end + " " * 12 + "syncthreads()\n"))


def test_the_hang_needs_the_right_count(report, write):
    assert first_finding(report, BUGS / "hang.py") == ("deadlock", 20)
    (stop,) = report("debug", BUGS / "hang.py", status=1)["stops"]
    assert stop["barriers"]["empty[0]"]["arrivals"] == 128
    assert report("verify", edited(write, "hang.py", "[256]", "[128]"))["kernels"][0]["own_check"] == "passed"


def test_history_shows_the_wrong_index(report):
    entries = report("history", BUGS / "wrong_index.py", "--element", "C[5, 70]", "--at", "last")["entries"]
    assert {entry["index"][1] for entry in entries if entry["buffer"] == "B"} == {38}


def test_debug_stops_at_a_breakpoint_and_steps_back_to_it(report):
    arguments = ["--break", "22:k=1", "--block", "1,0", "--do", "continue,step,back", "--show", "B_shared"]
    stops = report("debug", BUGS / "wrong_index.py", *arguments)["stops"]
    assert [(stop["line"], stop["scalars"]["k"]) for stop in stops] == [(22, ["1"]), (20, ["2"]), (22, ["1"])]
    assert stops[0]["buffers"] == stops[2]["buffers"]
    assert stops[0]["buffers"]["B_shared"]["shape"] == [32, 64]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["debug", "--break", "k=1"], "is not LINE"),
        (["debug", "--block", "9"], "outside the grid"),
        (["history", "--element", "C[500, 0]"], "has no element"),
    ],
)
def test_a_wrong_request_is_explained(tilescope, arguments, message):
    result = tilescope(arguments[0], BUGS / "wrong_index.py", *arguments[1:])
    assert result.returncode == 2
    assert message in result.stderr
