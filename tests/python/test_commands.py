"""The commands, their JSON and their exit statuses."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from scripts import CHECKED, HEAD, LIBRARY, UNCHECKED

NO_GPU = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}


def test_verify_shows_both_references_and_keeps_the_scripts_output_apart(tilescope, write):
    result = tilescope("verify", write(CHECKED), "--json", env=NO_GPU)
    assert result.returncode == 0
    assert "the script speaks" in result.stderr
    (kernel,) = json.loads(result.stdout)["kernels"]
    expected = {"name": "shift", "arch": "sm_90a", "device": "sim", "passed": True, "mismatches": 0, "complete": True}
    assert kernel.items() >= {**expected, "own_check": "passed", "first_wrong_pass": None}.items()
    assert kernel["reference"] == "the simulated source and the file's own reference"


def test_a_failed_own_check_blames_the_source_and_shows_the_elements(report, write):
    script = UNCHECKED + "want = x + 1\nwant[[3, 7]] = want[[7, 3]]\nnp.testing.assert_allclose(y, want)\n"
    (kernel,) = report("verify", write(script), status=1)["kernels"]
    assert (kernel["own_check"], kernel["culprit"], kernel["mismatches"]) == ("failed", "source", 2)
    assert {element["index"][0] for element in kernel["tensors"][-1]["worst"]} == {3, 7}


@pytest.mark.parametrize(
    ("check", "outcome"),
    [
        ("assert y.shape == (200,)", "not run"),
        ("assert abs(y - x - 1).max() < 1e-6", "passed"),
        ("assert (y == x).all()", "failed"),
        ("print('right' if np.allclose(y, x) else 'wrong')", "failed"),
    ],
)
def test_only_a_check_of_values_is_an_own_check(report, write, check, outcome):
    (kernel,) = report("verify", write(f"{UNCHECKED}{check}\n"), status=int(outcome == "failed"))["kernels"]
    assert kernel["own_check"] == outcome


def test_arguments_are_recorded_before_the_call_with_their_aliasing(report, write):
    script = LIBRARY + "x = np.zeros(200, np.float32)\ntilelang.compile(make_shift(200))(x, x)\n"
    (kernel,) = report("verify", write(script + "np.testing.assert_array_equal(x, np.ones(200))\n"))["kernels"]
    assert [tensor["compared"] for tensor in kernel["tensors"]] == [200, 200]


def test_expected_values_from_files_and_functions(report, write, tmp_path):
    library = [write(LIBRARY), "--arg", "n=40", "--arg", "dtype=float16"]
    np.save(tmp_path / "x.npy", np.arange(40.0))
    np.save(tmp_path / "y.npy", np.arange(40) + 1)
    given = ["--input", f"X={tmp_path}/x.npy", "--expect", f"Y={tmp_path}/y.npy"]
    assert report("verify", *library, *given)["kernels"][0]["reference"].endswith("y.npy")
    references = write("def right(x):\n    return x + 1\n\ndef wrong(x):\n    return x + 1.01\n", "references.py")
    report("verify", *library, "--reference", f"{references}:right")
    assert report("verify", *library, "--reference", f"{references}:wrong", status=1)["kernels"][0]["mismatches"] == 40


def test_given_inputs_reach_the_checkers_and_the_debugger(report, write, tmp_path):
    gather = write(
        'module(name="gather")\nAt = tensor(int32, (1,))\nX = tensor(float32, (8,))\nY = tensor(float32, (1,))\n'
        "@kernel(grid=(1, 1, 1), threads=1)\ndef main(bx, by, bz, tid):\n    Y[0] = X[At[0]]\n",
        "gather.tile",
    )

    def given(index):
        np.save(tmp_path / "at.npy", np.array([index]))
        return "--input", f"At={tmp_path}/at.npy"

    assert report("check", gather, *given(7))["kernels"][0]["findings"] == []
    (finding,) = report("check", gather, *given(8), status=1)["kernels"][0]["findings"]
    assert finding["kind"] == "out-of-bounds"
    entries = report("history", gather, "--element", "Y[0]", *given(5))["entries"]
    assert ("X", [5]) in [(entry["buffer"], entry["index"]) for entry in entries]


def test_the_script_limit_also_ends_the_run_before_a_sweep(report, write):
    endless = write(UNCHECKED + 'if __name__ == "__main__":\n    import time\n    time.sleep(1000)\n')
    sweep = report("bench", endless, "--device", "sim", "--sweep", "n=32,64", "--script-limit", 3)
    assert [candidate["verified"] for candidate in sweep["candidates"]] == [True, True]


def test_a_call_over_the_budget_is_sampled_against_both_references(report, write):
    script = CHECKED.replace("200", "(1 << 22)").replace("x + 1", "x + 1 + (x == x[-1]) * 1000")
    (kernel,) = report("verify", write(script), "--device", "sim", "--budget", "0", status=1)["kernels"]
    assert (kernel["complete"], kernel["own_check"]) == (False, "not run")
    assert [(tensor["compared"], tensor["mismatches"]) for tensor in kernel["tensors"]] == [(128, 0), (128, 1)]


def test_a_kernel_fed_by_a_skipped_call_is_not_held_to_the_scripts_reference(report, write):
    second = "z = tilelang.compile(make_shift(200, 2), out_idx=[1])(y)\nnp.testing.assert_allclose(z, x + 3)\n"
    result = report("verify", write((UNCHECKED + second).replace("200", "(1 << 22)")), "--device=sim", "--budget=0")
    assert [kernel["reference"] for kernel in result["kernels"]] == ["the simulated source"] * 2


def test_dumped_snapshots_are_files_for_every_command(tilescope, report, write, tmp_path):
    script = write(CHECKED)
    (kernel,) = report("passes", script, "--dump", tmp_path / "dump")["kernels"]
    snapshots = sorted((tmp_path / "dump").glob("*.tile"))
    assert [path.stem[3:] for path in snapshots] == ["source", *(step["name"] for step in kernel["passes"])]
    assert tilescope("emit", snapshots[8]).stdout == tilescope("emit", script).stdout
    assert report("verify", snapshots[8])["kernels"][0]["compared"] == 200
    assert report("check", snapshots[-1])["kernels"][0]["complete"]
    refused = tilescope("emit", snapshots[0], "--arg", "count=8")
    assert (refused.returncode, "--arg needs a script" in refused.stderr) == (2, True)


def test_an_edited_snapshot_is_held_against_the_source(report, write, tmp_path):
    script = write(UNCHECKED.replace("make_shift(200)", "make_shift(200, 0.25)"))
    report("passes", script, "--dump", tmp_path)
    (snapshot,) = tmp_path.glob("*-vectorize.tile")
    snapshot.write_text(snapshot.read_text().replace("0.25", "0.5"))
    (kernel,) = report("verify", script, "--snapshot", snapshot, status=1)["kernels"]
    assert (kernel["first_wrong_pass"], kernel["mismatches"]) == ("vectorize", 200)


def test_a_disabled_pass_shows_in_check(report, write):
    script = write(UNCHECKED.replace("32", "64").replace("float64", "float32").replace("tile[i]", "tile[63 - i]"))
    assert report("check", script, "--at", "all")["kernels"][0]["findings"] == []
    (kernel,) = report("check", script, "--disable-pass", "insert-barriers", status=1)["kernels"]
    (finding,) = kernel["findings"]
    assert finding["kind"] == "race"
    assert {finding["line"], *(note["line"] for note in finding["notes"])} >= {10, 12}


def test_run_behaves_as_python(tilescope, write):
    script = write(CHECKED + "import sys\nprint(__name__, sys.argv[1:], input())\nsys.exit(7)\n")
    result = tilescope("run", script, "--device", "sim", "--", "--size", "3", input="typed")
    assert (result.returncode, result.stderr) == (7, "")
    assert result.stdout == "the script speaks\n__main__ ['--size', '3'] typed\n"


def test_errors_name_the_users_line_and_none_of_ours(tilescope, write):
    script = write(UNCHECKED.replace("arange(200", "arange(100"))
    for command in ("run", "verify", "check"):
        result = tilescope(command, script.name, cwd=script.parent)
        output = result.stdout + result.stderr
        assert result.returncode == 1
        assert "error: [shape] 'X' has shape (200,), but the call passes a tensor of shape (100,)" in output
        assert "kernel.py:18:" in output
    result = tilescope("run", write(CHECKED.replace("x + 1", "x + 2")))
    assert "AssertionError" in result.stderr
    assert "_tilescope" not in result.stderr


def test_a_wrong_call_that_the_script_expects_is_no_failure(report, write):
    handled = "try:\n    tilelang.compile(make_shift(200), out_idx=[1])(x[:8])\nexcept RuntimeError:\n    pass\n"
    assert report("verify", write(CHECKED + handled))["diagnostics"] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["verify", "missing.py"], "cannot read missing.py"),
        (["verify", "empty.py"], "yields no kernel"),
        (["verify", "kernel.py", "--device", "gpu"], "no GPU"),
        (["run", "kernel.py", "--device", "gpu"], "no GPU"),
        (["bench", "kernel.py"], "no GPU"),
        (["emit", "kernel.py", "--arch", "sm_70"], "sm_80"),
        (["emit", "kernel.py", "--kernel", "1"], "0: shift"),
        (["emit", "kernel.py", "--arg", "size=1"], "no parameter 'size'"),
        (["emit", "kernel.py", "--arg", "n=SIZE * 2"], "cannot evaluate SIZE * 2"),
        (["emit", "kernel.py", "--python", "no-such-python"], "cannot start no-such-python"),
        (["check", "kernel.py", "--at", "nowhere"], "nowhere"),
        (["passes", "kernel.py", "--disable-pass", "nothing"], "no pass named nothing"),
        (["verify", "kernel.py", "--expect", "Y=kernel.py"], "not a .npy file"),
        (["run", "kernel.py", "--input", "X=x.npy"], "makes its own inputs"),
        (["debug", "kernel.py", "--break", "9:k"], "is not LINE or LINE:NAME=VALUE"),
        (["history", "kernel.py", "--element", "Y[a]"], "not a list of integers"),
        (["varify"], "neither a file nor a command"),
    ],
)
def test_a_wrong_call_exits_with_2(tilescope, write, arguments, message):
    write("", "empty.py")
    result = tilescope(*arguments, cwd=write(CHECKED).parent, env=NO_GPU)
    assert result.returncode == 2
    assert message in result.stderr


def test_a_script_that_crashes_or_never_ends_keeps_its_kernels(report, write):
    crashed = report("verify", write(UNCHECKED + "import os\nos.kill(os.getpid(), 9)\n"))
    assert "signal 9" in crashed["diagnostics"][0]["message"]
    assert crashed["kernels"][0]["passed"]
    assert "__global__" in report("emit", write(UNCHECKED + "import time\ntime.sleep(1000)\n"))["cuda"]


def test_doctor_and_version(tilescope, report):
    components = {component["name"]: component for component in report("doctor", env=NO_GPU)["components"]}
    assert components["NumPy"]["detail"] == np.__version__
    assert not components["GPU"]["found"]
    assert "simulator" in components["GPU"]["advice"]
    assert tilescope("--version").stdout.startswith("tilescope 0.")


def test_the_survey_counts_stages_and_gives_reasons(root, program, write, tmp_path):
    write(CHECKED, "good.py")
    write(CHECKED.replace("x + 1", "x + 2"), "more/wrong.py")
    write(CHECKED.replace("T.copy", "T.teleport"), "more/unknown.py")
    write(HEAD, "no_kernel.py")
    command = [sys.executable, root / "tools/survey.py", tmp_path, "--device", "sim", "--tilescope", program]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.splitlines()[-3:] == [
        "3 files: 2 lowered, 2 assembled",
        "Verify on the simulator: 1 passed (0 of them partial), 1 wrong",
        "own check: 1 passed, 1 failed",
    ]
    assert "teleport" in result.stdout
