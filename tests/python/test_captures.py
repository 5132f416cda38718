"""--save, `capture` and `show`, and the other commands on a capture."""

import json
import resource
import shutil
import signal
import subprocess

import pytest

from scripts import CHECKED, LIBRARY

SIM = ("--device", "sim", "--arch", "sm_80")
NO_PYTHON = ("--python", "/no/such/python")


@pytest.fixture(scope="module")
def saved(tilescope, tmp_path_factory):
    """A capture whose script has since been removed. Tests that change it take a copy."""
    folder = tmp_path_factory.mktemp("capture")
    script = folder / "décalage 1.py"
    script.write_text(CHECKED)
    made = tilescope("capture", script, *SIM, cwd=folder)
    assert made.returncode == 0, made.stderr
    assert "Saved décalage 1.tilescope" in made.stderr
    script.unlink()
    return folder / "décalage 1.tilescope"


def test_one_command_keeps_everything(saved, report, tilescope, tmp_path):
    (kernel,) = report("show", saved, "--extract", tmp_path)["kernels"]
    assert kernel["verify"]["passed"] and kernel["verify"]["own_check"] == "passed"
    assert kernel["check"]["complete"] and kernel["check"]["findings"] == []
    assert [timeline["basis"] for timeline in kernel["timelines"]] == ["modelled"]

    script = tmp_path / "décalage 1.py"
    assert script.read_text() == CHECKED
    assert tilescope("emit", saved, *NO_PYTHON).stdout == tilescope("emit", script, *SIM).stdout != ""
    script.write_text("mine")
    assert "there already" in tilescope("show", saved, "--extract", tmp_path).stderr
    assert script.read_text() == "mine"


def test_commands_read_a_capture_without_python(saved, report, tilescope, tmp_path):
    renamed = shutil.copy(saved, tmp_path / "renamed.py")
    assert report("passes", renamed, *NO_PYTHON)["kernels"][0]["lowered"]
    assert report("layout", renamed, "--buffer", "tile", *NO_PYTHON)["scope"] == "shared"
    assert report("timeline", renamed, *NO_PYTHON)["kernels"][0]["timelines"][0]["basis"] == "modelled"
    for command in ("verify", "run"):
        (verdict,) = report(command, renamed, "--device", "sim", *NO_PYTHON)["kernels"]
        assert verdict["passed"] and verdict["own_check"] == "not run"
    for option in (("--arch", "sm_90a"), ("--disable-pass", "simplify"), ("--arg", "n=3")):
        refused = tilescope("emit", renamed, *option)
        assert refused.returncode == 2 and "already compiled" in refused.stderr


def test_commands_add_to_one_capture_also_side_by_side(write, program, tilescope, report, tmp_path):
    script, out = write(LIBRARY), tmp_path / "k.tilescope"
    calls = [("verify", "n=64"), ("check", "n=64"), ("timeline", "n=64"), ("emit", "n=96")]
    running = [
        subprocess.Popen([program, command, script, *SIM, "--arg", size, "--save", out], stdout=subprocess.DEVNULL)
        for command, size in calls
    ]
    assert [process.wait() for process in running] == [0] * len(calls)
    kernels = {kernel["variant"]: kernel for kernel in report("show", out)["kernels"]}
    assert set(kernels) == {"n=64", "n=96"}
    assert kernels["n=64"]["verify"] and kernels["n=64"]["check"] and kernels["n=64"]["timelines"]
    assert kernels["n=96"]["verify"] is None

    write(LIBRARY.replace("+ amount", "- amount"))
    assert "the source has changed" in tilescope("passes", script, *SIM, "--arg", "n=64", "--save", out).stderr
    assert [kernel["verify"] for kernel in report("show", out)["kernels"]] == [None]


def test_a_kernel_that_does_not_compile_is_kept(write, tilescope, tmp_path):
    out = tmp_path / "k.tilescope"
    failed = tilescope("emit", write(CHECKED), *SIM, "--disable-pass", "partition-loops", "--save", out)
    assert failed.returncode == 1
    shown = tilescope("show", out)
    assert shown.returncode == 1 and "without partition-loops" in shown.stdout and "error: [" in shown.stdout


def test_only_a_capture_of_the_same_file_is_overwritten(saved, write, tilescope, tmp_path):
    script = write("open('ran', 'w')\n" + CHECKED)
    for content, reason in [
        (b"precious", "not a Tilescope capture"),
        (saved.read_bytes(), "a capture of another file"),
        (saved.read_bytes()[:-9], "cut short"),
        (b"Tilescope capture 99\n", "version 99"),
    ]:
        out = write(content, "out.tilescope")
        refused = tilescope("verify", script, *SIM, "--save", out, cwd=tmp_path)
        assert refused.returncode == 2 and reason in refused.stderr
        assert out.read_bytes() == content
    assert "is not a capture" in tilescope("verify", script, "--save", script, cwd=tmp_path).stderr
    assert "cannot write" in tilescope("verify", script, "--save", tmp_path / "no" / "k", cwd=tmp_path).stderr
    assert not (tmp_path / "ran").exists(), "the refusal comes before the work"


@pytest.mark.parametrize("on_limit", [signal.SIG_IGN, signal.SIG_DFL], ids=["full disk", "crash"])
def test_a_failed_save_leaves_the_old_capture(root, tilescope, tmp_path, on_limit):
    saved = root / "tests/formats/capture-1/wrong.tilescope"

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (saved.stat().st_size - 300,) * 2)
        signal.signal(signal.SIGXFSZ, on_limit)

    out = shutil.copy(saved, tmp_path / "k.tilescope")
    result = tilescope("passes", out, "--save", out, preexec_fn=limit_file_size)
    if on_limit == signal.SIG_IGN:
        assert result.returncode == 2 and f"cannot write {out}" in result.stderr
        assert list(tmp_path.iterdir()) == [out]
    else:
        assert result.returncode == -signal.SIGXFSZ
        assert len(list(tmp_path.iterdir())) == 2, "it ended halfway through the new file"
    assert out.read_bytes() == saved.read_bytes()


@pytest.mark.parametrize("command", ["run", "verify", "passes", "show"])
def test_python_that_is_named_like_a_capture_never_runs(command, write, tilescope, tmp_path):
    result = tilescope(command, write("open('ran', 'w')\n", "k.tilescope"), cwd=tmp_path)
    assert result.returncode == 2 and "k.tilescope is not a Tilescope capture" in result.stderr
    assert not (tmp_path / "ran").exists()


def test_version_1_shows_what_it_showed(root, tilescope):
    for capture in sorted((root / "tests/formats/capture-1").glob("*.tilescope")):
        expected = json.loads(capture.with_suffix(".json").read_text())
        assert contains(json.loads(tilescope("show", capture, "--json").stdout), expected), capture


def contains(shown, expected):
    """Later releases may add fields."""
    if isinstance(expected, dict):
        return all(contains(shown.get(name), value) for name, value in expected.items())
    if isinstance(expected, list):
        return len(shown) == len(expected) and all(map(contains, shown, expected))
    return shown == expected
