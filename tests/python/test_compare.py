"""`tilescope compare`, on a mock of TileLang that runs on the CPU, and on the real one where there is one."""

import json
import os
import re
import shutil
import sys
from importlib.metadata import distributions

import pytest

from scripts import CALL, CHECKED, HEAD, LIBRARY

RIGHT = "def by_hand(x, y, amount, **_):\n    y[:] = x + amount\n"


@pytest.fixture
def compare(tilescope, write, root, tmp_path):
    """`compare(script, *options)` gives the finished process, with the JSON of its kernels as `kernels`."""
    (tmp_path / "site" / "tilelang").mkdir(parents=True)
    shutil.copy(root / "tests/python/mock_tilelang.py", tmp_path / "site/tilelang/__init__.py")

    def run(script, *options, fault="", runs=True, device="sim", text=False):
        variables = {**os.environ, "PYTHONPATH": str(tmp_path / "site"), "MOCK_FAULT": fault}
        variables |= {"TILELANG_DEFAULT_TARGET": "c"} if runs else {}
        options = (*options, "--device", device, *([] if text else ["--json"]))
        result = tilescope("compare", write(script), *options, env=variables)
        result.kernels = json.loads(result.stdout)["kernels"] if result.stdout.startswith("{") else []
        result.outcomes = [(each["tilescope"]["outcome"], each["tilelang"]["outcome"]) for each in result.kernels]
        return result

    return run


def test_both_right(compare):
    result = compare(RIGHT + CHECKED)
    assert (result.returncode, result.outcomes) == (0, [("agrees", "agrees")])
    theirs = result.kernels[0]["tilelang"]
    assert (theirs["compiler"], theirs["compared"], theirs["complete"]) == ("TileLang 0.0.mock", 200, True)
    assert [(each["name"], each["changed"]) for each in theirs["passes"]] == [
        ("tl.Idle", False),
        ("tl.Lower", True),
        ("tl.Finish", True),
    ]
    assert result.stderr.count("the script speaks") == 1


def test_a_wrong_and_an_unwritten_element_are_tilelangs(compare):
    wrong = "def by_hand(x, y, amount, **_):\n    y[:199] = x[:199] + amount\n    y[7] += 0.001\n"
    result = compare(wrong + CHECKED, text=True)
    assert result.returncode == 1
    assert "TileLang's result differs from the simulated source. Tilescope's result agrees" in result.stdout
    assert "2 of 200 wrong, 1 never written" in result.stdout
    assert "at (7,)" in result.stdout


def test_our_own_mistake_is_ours(compare):
    script = HEAD + (
        "def by_hand(x, y):\n"
        "    y[:] = x[::-1]\n"
        "@T.prim_func\n"
        "def flip(X: T.Tensor((256,), 'float32'), Y: T.Tensor((256,), 'float32')):\n"
        "    with T.Kernel(1, threads=256):\n"
        "        tile = T.alloc_shared((256,), 'float32')\n"
        "        for i in T.Parallel(256):\n"
        "            tile[i] = X[i]\n"
        "        for i in T.Parallel(256):\n"
        "            Y[i] = tile[255 - i]\n"
    )
    result = compare(script, "--disable-pass", "insert-barriers")
    assert (result.returncode, result.outcomes) == (1, [("differs", "agrees")])


@pytest.mark.parametrize(
    ("fault", "outcome", "failed_pass", "words"),
    [
        ("raise:trace", "compile-error", None, "while tracing the kernel: RuntimeError: no way through trace"),
        ("raise:tl.Lower", "compile-error", "tl.Lower", "in the pass tl.Lower: RuntimeError.*note: with details"),
        ("crash:tl.Finish", "crashed", "tl.Finish", r"\[tilelang-crash\].*signal 11.*note: last words"),
        ("raise:call", "run-error", None, "while running the kernel: RuntimeError"),
        ("crash:call", "crashed", None, "crashed while running the kernel"),
        ("hang:import", "hung", None, r"\[tilelang-hang\] TileLang was still running the script after 0.5 s"),
    ],
)
def test_failures_are_named(compare, fault, outcome, failed_pass, words):
    result = compare(RIGHT + CHECKED, *(["--limit", "0.5"] if outcome == "hung" else []), fault=fault)
    theirs = result.kernels[0]["tilelang"]
    assert (result.returncode, theirs["outcome"], theirs["failed_pass"]) == (1, outcome, failed_pass)
    assert re.search(words, result.stderr, re.S), result.stderr
    assert "__global__" in result.kernels[0]["tilescope"]["cuda"]
    if failed_pass:
        assert theirs["passes"][0]["name"] == "tl.Idle"


def test_a_hang_in_a_pass_names_it(compare):
    result = compare(RIGHT + CHECKED, "--limit", "4", fault="hang:tl.Lower")
    assert (result.returncode, result.outcomes) == (1, [("not-run", "hung")])
    assert "still in the pass tl.Lower" in result.stderr


def test_without_a_gpu_nothing_runs(compare, tmp_path):
    result = compare(CHECKED, "--arch", "sm_80", "--dump", tmp_path / "out", runs=False)
    assert (result.returncode, result.outcomes) == (0, [("not-run", "not-run")])
    assert "Nothing ran" in result.kernels[0]["summary"]
    assert not result.kernels[0]["ran"]
    files = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert files.keys() == {"tilescope.cu", "tilelang.cu", "00-source.py", "02-tl.Lower.py", "03-tl.Finish.py"}
    assert "sm_80" in files["tilelang.cu"]
    assert files["03-tl.Finish.py"] == files["02-tl.Lower.py"] + "    tl.Finish()\n"


def test_kernels_are_matched_by_their_values_and_not_their_order(compare):
    script = RIGHT + LIBRARY + "order = [(64, 1), (64, 2), (96, 2)]\n"
    script += "for n, amount in order[::-1] if 'mock' in tilelang.__version__ else order:\n"
    script += "    x = np.ones(n, np.float32)\n"
    script += "    kernel = tilelang.compile(make_shift(n, amount), out_idx=[1])\n"
    script += "    assert kernel(x).sum() == n * (amount + 1)\n"
    result = compare(script)
    assert result.outcomes == [("agrees", "agrees")] * 3


def test_kernels_whose_values_cannot_be_seen_are_told_apart_by_their_order(compare):
    script = HEAD + (
        "import types\n"
        "def by_hand(x, y, settings):\n"
        "    y[:] = x * settings.scale\n"
        "def make(settings):\n"
        "    @T.prim_func\n"
        "    def scale(X: T.Tensor((32,), 'float32'), Y: T.Tensor((32,), 'float32')):\n"
        "        with T.Kernel(1, threads=32):\n"
        "            for i in T.Parallel(32):\n"
        "                Y[i] = X[i] * settings.scale\n"
        "    return scale\n"
        "for factor in (2, 2, 3):\n"
        "    tilelang.compile(make(types.SimpleNamespace(scale=factor)))\n"
    )
    assert compare(script, "--kernel", "1").outcomes == [("agrees", "agrees")]


def test_kernels_that_differ_only_in_their_options(compare):
    script = LIBRARY + "for fast in (False, True):\n"
    script += "    kernel = tilelang.JITKernel(make_shift(64), pass_configs={'tl.enable_fast_math': fast})\n"
    script += "    assert '__global__' in kernel.get_kernel_source()\n"
    cuda = compare(script, "--kernel", "1", runs=False).kernels[0]["tilelang"]["cuda"]
    assert "'tl.enable_fast_math': True" in cuda


def test_a_factory_takes_its_arguments(compare):
    result = compare(RIGHT + LIBRARY + CALL, "--kernel", "make_shift", "--arg", "n=96", "--arg", "amount=5")
    assert result.outcomes == [("agrees", "agrees")]
    assert "'amount': 5" in result.kernels[0]["tilelang"]["cuda"]


def test_an_autotuner_takes_our_configuration(compare):
    # The first is of a type that Tilescope does not have.
    script = RIGHT + LIBRARY + "configs = [{'n': 32, 'dtype': 'float6'}, {'n': 64, 'amount': 3}, {'n': 96}]\n"
    result = compare(script + "tilelang.autotuner.AutoTuner(make_shift, configs).run()\n")
    assert result.outcomes == [("agrees", "agrees")]
    assert "'amount': 3" in result.kernels[0]["tilelang"]["cuda"]


def test_another_kernel_is_never_taken_for_ours(compare):
    result = compare(RIGHT + LIBRARY + "tilelang.compile(make_shift(64, 7 if 'mock' in tilelang.__version__ else 2))\n")
    assert (result.returncode, result.outcomes) == (1, [("not-run", "not-made")])
    assert "amount is 7 there and 2 here" in result.stderr


TWO_LAUNCHES = HEAD + (
    "def by_hand(x, y, z):\n"
    "    y[:] = x + 1\n"
    "    y[3] += WRONG == 'Y'\n"
    "    z[:] = x * 2 + y\n"
    "    z[5] += WRONG == 'Z'\n"
    "@T.prim_func\n"
    "def twice(X: T.Tensor((64,), 'float32'), Y: T.Tensor((64,), 'float32'), Z: T.Tensor((64,), 'float32')):\n"
    "    hidden = T.alloc_global((64,), 'float32')\n"
    "    with T.Kernel(1, threads=64):\n"
    "        for i in T.Parallel(64):\n"
    "            hidden[i] = X[i] * 2\n"
    "            Y[i] = X[i] + 1\n"
    "    with T.Kernel(1, threads=64):\n"
    "        for i in T.Parallel(64):\n"
    "            Z[i] = hidden[i] + Y[i]\n"
)


@pytest.mark.parametrize("wrong", ["Y", "Z"])
def test_each_launch_is_blamed_for_its_own(compare, wrong):
    tensors = compare(f"WRONG = '{wrong}'\n" + TWO_LAUNCHES).kernels[0]["tilelang"]["tensors"]
    assert {each["name"]: each["mismatches"] for each in tensors} == {"Y": wrong == "Y", "Z": wrong == "Z"}


def test_a_sample_is_joined_by_the_blocks_in_dispute(compare, gpu):
    script = "def by_hand(x, y, amount, **_):\n    y[:] = x + amount\n    y[12345678] += 1\n" + LIBRARY
    result = compare(script, "--kernel", "make_shift", "--arg", "n=1<<25", "--budget", "0.2", device="gpu")
    assert result.outcomes == [("agrees", "differs")]
    assert "where the compilers differ" in result.kernels[0]["tilelang"]["tensors"][-1]["inputs"]


def test_what_cannot_be_compared(compare, tilescope, root):
    broken = compare(CHECKED, fault="raise:import")
    assert broken.returncode == 2
    assert "cannot be used: RuntimeError: no way through import" in broken.stderr
    hidet = tilescope("compare", root / "samples/hidet_register_gemm.py")
    assert hidet.returncode == 2
    assert "does not come from TileLang source" in hidet.stderr


HAS_REAL = any(each.name == "tilelang" for each in distributions())


@pytest.mark.skipif(HAS_REAL, reason="this Python has TileLang")
def test_its_absence_says_what_to_do(tilescope, write):
    result = tilescope("compare", write(CHECKED))
    assert result.returncode == 2
    assert f"{sys.executable} -m pip install tilelang" in result.stderr


REAL_PYTHON = os.environ.get("TILESCOPE_TILELANG_PYTHON") or (HAS_REAL and sys.executable)

STYLES = """\
@tilelang.jit
def eager(X, amount: float = 1.0):
    n = T.const("n")
    X: T.Tensor((n,), T.float32)
    Y = T.empty((n,), T.float32)
    with T.Kernel(n // 32, threads=32) as b:
        for i in T.Parallel(32):
            Y[b * 32 + i] = X[b * 32 + i] + amount
    return Y


@tilelang.autotune(configs=[{"block": 1 << 20}, {"block": 64}, {"block": 128}])
@tilelang.jit(out_idx=[1])
def tuned(n, block=32):
    @T.prim_func
    def main(X: T.Tensor((n,), "float32"), Y: T.Tensor((n,), "float32")):
        with T.Kernel(T.ceildiv(n, block), threads=32) as b:
            tile = T.alloc_shared((block,), "float32")
            T.copy(X[b * block], tile)
            T.copy(tile, Y[b * block])

    return main


x = np.arange(256, dtype=np.float32)
y = eager(x, 3.0)
np.testing.assert_allclose(y, x + 3)
eager(y[:128], 5.0)
tuned(256)(x)
"""


@pytest.mark.skipif(not REAL_PYTHON, reason="needs TileLang, in this Python or in $TILESCOPE_TILELANG_PYTHON")
def test_the_real_tilelang(report, write):
    kernels = report("compare", write(HEAD + STYLES), "--python", REAL_PYTHON)["kernels"]
    for kernel, sign in zip(kernels, ("3.000000e+00", "5.000000e+00", "blockIdx.x) * 64"), strict=True):
        assert sign in kernel["tilelang"]["cuda"]
        assert kernel["tilelang"]["outcome"] == ("agrees" if kernel["ran"] else "not-run")
        assert any(each["name"] == "tl.LowerTileOp" and each["changed"] for each in kernel["tilelang"]["passes"])
