"""Scripts that misbehave, programs that are killed, disks that are full, and names that look like code."""

import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from scripts import HEAD, LIBRARY, UNCHECKED

ARGPARSE = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('n')\nprint(parser.parse_args())\n"


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("raise SystemExit('no data')", "kernel.py:19:1: warning: [python] the script exited: no data"),
        ("import os; os._exit(3)", "exited with status 3"),
        ("import ctypes; ctypes.string_at(0)", 'kernel.py", line 19'),
        ("input()", "only `tilescope run` gives a script standard input"),
        (ARGPARSE, "its own arguments go after `--`"),
        ("import sys; sys.stdout = sys.stderr = object(); tilelang.compile(make_shift(200))(x, x)", ""),
        ("import threading, time; threading.Thread(target=time.sleep, args=[999]).start()", ""),
        ("print('x' * (1 << 24))", "x" * 1000),
    ],
    ids=["exit", "os-exit", "crash", "input", "argparse", "no-stdout", "thread", "megabytes"],
)
def test_whatever_a_script_does_its_kernels_are_verified(tilescope, write, ending, message):
    result = tilescope("verify", write(UNCHECKED + ending), "--json", "--device", "sim")
    assert json.loads(result.stdout)["kernels"][0]["passed"]
    assert message in result.stderr if message else result.stderr == ""


def test_paths_and_arguments_reach_the_script_as_they_are(tilescope, write):
    name = os.fsdecode("mes noyaux/[é] ".encode() + b"\xe9.py")
    script = write(UNCHECKED + "import sys\nprint(ascii(sys.argv[1]))", name)
    assert tilescope("run", script, "--", os.fsdecode(b"a \xff")).stdout == "'a \\udcff'\n"
    assert tilescope("verify", script, "--", "a").returncode == 0
    assert tilescope("run", "/dev/stdin", input="print('piped')").stdout == "piped\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [(bytes(range(256))[::-1], "not in its declared encoding"), ("12:00 a line of a log\n" * 20000, "[syntax]")],
    ids=["binary", "log"],
)
def test_a_file_of_another_kind_is_refused(tilescope, write, content, message):
    result = tilescope("verify", write(content))
    assert result.returncode == 2
    assert message in result.stderr


def test_a_file_without_end_is_refused(tilescope):
    assert tilescope("emit", "/dev/zero").stderr == "tilescope: cannot read /dev/zero: File too large\n"


def test_hundreds_of_kernels_keep_their_order(report, write):
    script = write(LIBRARY + "for n in range(200):\n    tilelang.compile(make_shift(32 * n + 1))\n")
    assert "grid of (200, 1, 1)" in report("emit", script, "--kernel", 199)["cuda"]


def eventually(condition):
    for _ in range(6000):
        if condition():
            return True
        time.sleep(0.01)
    return False


def processes_marked(mark):
    """The command lines of those whose environment holds it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if mark.encode() in (process / "environ").read_bytes():
                found.append((process / "cmdline").read_bytes().decode())
        except OSError:
            continue
    return found


SLEEPER = "import subprocess, time\nsubprocess.Popen(['sleep', '999'])\ntime.sleep(999)\n"
ENDLESS = """\
module(name="endless", arch="sm_80")
Y = tensor(int32, (1,))

@kernel(grid=(1, 1, 1), threads=1)
def main(bx, by, bz, tid):
    while Y[0] >= 0:
        Y[0] = (Y[0] + 1) % 7
"""


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize(
    ("content", "child"), [(UNCHECKED + SLEEPER, "sleep"), (ENDLESS, "worker")], ids=["script", "kernel"]
)
def test_an_interrupted_command_leaves_nothing_behind(program, write, tmp_path, sent, content, child):
    script, temporary = write(content), tmp_path / "temporary"
    temporary.mkdir()
    mark = f"TMPDIR={temporary}"
    command = ["env", "--default-signal", mark, program, "verify", script, "--device", "sim"]
    with subprocess.Popen(command) as process:
        started = eventually(lambda: any(child in words.split("\0") for words in processes_marked(mark)))
        files = Path(f"/proc/{process.pid}/maps").read_text()
        process.send_signal(sent)
    assert started
    assert eventually(lambda: not processes_marked(mark))
    assert "/memfd:tilescope" in files  # tensors have no name by which to outlive their processes
    assert "/dev/shm" not in files
    assert list(temporary.iterdir()) == []


def test_a_killed_window_takes_its_warm_python_along(program, write, tmp_path):
    if not program.with_name("tilescope-gui").exists():
        pytest.skip("needs the window")
    mark = f"XDG_CONFIG_HOME={tmp_path}"
    script = write(UNCHECKED)
    with subprocess.Popen(["env", mark, "QT_QPA_PLATFORM=offscreen", program, script]) as window:
        warm = eventually(lambda: sum('"serve"' in words for words in processes_marked(mark)) > 1)
        write(UNCHECKED + SLEEPER)
        running = eventually(lambda: any(words.startswith("sleep") for words in processes_marked(mark)))
        window.kill()
    assert (warm, running) == (True, True)
    assert eventually(lambda: not processes_marked(mark))


def test_a_script_that_never_ends_is_ended_by_its_limit(report, write):
    result = report("passes", write("while True:\n    pass\n"), "--script-limit", 0.2, status=2)
    assert "ended after 0.2 s" in result["diagnostics"][0]["message"]


def test_a_full_disk_keeps_the_old_file_and_costs_only_the_cache(tilescope, write, tmp_path):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    script, picture = write(UNCHECKED), write("the old picture", "out/tile.svg")
    full = {"preexec_fn": fill_disk, "env": {**os.environ, "TILESCOPE_CACHE_DIR": str(picture.parent)}}
    full["env"]["PYTHONDONTWRITEBYTECODE"] = "1"
    result = tilescope("layout", script, "--buffer", "tile", "--svg", picture, **full)
    assert result.returncode == 2
    assert f"tilescope: cannot write {picture}: File too large\n" in result.stderr
    assert ".entry shift_kernel" in tilescope("emit", script, "--ptx", **full).stdout
    assert [(path.name, path.read_text()) for path in picture.parent.rglob("*") if path.is_file()] == [
        ("tile.svg", "the old picture")
    ]


def test_processes_share_the_cache(program, write, tmp_path):
    command = ["env", f"TILESCOPE_CACHE_DIR={tmp_path}", program, "emit", write(ENDLESS), "--ptx"]
    together = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    (ptx,) = {process.communicate()[0] for process in together}
    assert len(list((tmp_path / "cuda").iterdir())) == 1
    assert b".entry" in ptx
    assert subprocess.check_output(command) == ptx


NAMES = """
@T.prim_func
def main(threadIdx: T.Tensor((64,), "float32"), int32: T.Tensor((64,), "float32"), 输出: T.Tensor((64,), "float32")):
    with T.Kernel(1, threads=64) as blockIdx:
        float = T.alloc_shared((64,), "float32")
        shared = T.alloc_fragment((64,), "float32")
        T.copy(threadIdx, float)
        T.copy(int32, shared)
        for tid in T.Parallel(64):
            exp = T.exp(float[63 - tid])
            min = T.min(exp, shared[tid])
            输出[tid + blockIdx] = T.min(min, T.exp(min))
        T.device_assert(blockIdx == 0, "*/ \\\\ \\" <b> é\\n#error")

tilelang.compile(main)
"""


def test_names_stay_text_in_every_output(tilescope, report, write, tmp_path):
    script = write(HEAD + NAMES, '<a href="&">\\ */.py')
    assert [tensor["name"] for tensor in report("verify", script)["kernels"][0]["tensors"]] == ["输出"]
    report("passes", script, "--assemble", "--dump", tmp_path / "dump")
    snapshots = sorted((tmp_path / "dump").glob("*.tile"))
    assert tilescope("emit", snapshots[-1]).stdout == tilescope("emit", script).stdout
    source = write(snapshots[0].read_text().replace('name="main"', 'name="]]>\\"</svg>\\n\\\\"'), "source.tile")
    report("layout", source, "--buffer", "float", "--svg", tmp_path / "float.svg")
    assert "float" in "".join(ElementTree.parse(tmp_path / "float.svg").getroot().itertext())
    report("timeline", source, "--trace", tmp_path / "trace.json", "--device", "sim")
    assert "输出" in str(json.loads((tmp_path / "trace.json").read_text()))
    assert report("passes", source, "--assemble")["kernels"][0]["name"] == ']]>"</svg>\n\\'


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("Y[0] = sum(Y[i] for i in range(10**9))", "more than 500 operations deep"),
        ("Y[0] = functools.reduce(lambda x, _: x * x, range(99), Y[0])", "more than 20000 parts"),
        ("nest(Y, 101)", "nested more than 100 deep"),
    ],
)
def test_tracing_stops_at_a_limit(tilescope, write, statement, message):
    script = f"""import functools, sys
sys.setrecursionlimit(10**4)
@T.macro
def nest(Y, depth):
    if Y[depth] > 0:
        Y[0] = 0
        nest(Y, depth - 1)
@T.prim_func
def main(Y: T.Tensor((1024,), "float32")):
    with T.Kernel(1):
        {statement}
"""
    result = tilescope("emit", write(HEAD + script))
    assert result.returncode == 1
    assert result.stderr.startswith(f"{result.args[2]}:")
    assert "[limit]" in result.stderr
    assert message in result.stderr
