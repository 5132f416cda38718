"""Finds the built program, and gives tests a way to run it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TILESCOPE_BUILD", ROOT / "build")).resolve()

# Tests may also import the stand-in packages themselves.
sys.path.insert(0, str(ROOT / "resources" / "python"))
os.environ["TILESCOPE_LIBRARY"] = str(BUILD / "lib" / "libtilescope.so")
os.environ["TILESCOPE_PYTHON"] = sys.executable


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def program():
    return BUILD / "bin" / "tilescope"


@pytest.fixture(scope="session")
def tilescope(program):
    """`tilescope("verify", path)` runs the program and returns the finished process, with its output as text."""

    def run(*arguments, **options):
        command = [str(program), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    return run


@pytest.fixture(scope="session")
def gpu():
    """Skips the test, visibly, where there is no GPU."""
    from _tilescope import devices

    if not devices.device().is_gpu:
        pytest.skip("needs a GPU")


@pytest.fixture
def write(tmp_path):
    """`write(content, name)` makes a file, from text or bytes, and returns its path."""

    def write_file(content, name="kernel.py"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture(scope="session")
def report(tilescope):
    """`report("verify", path)` expects a status, 0 by default, and returns the command's JSON."""

    def run(command, *arguments, status=0, **options):
        result = tilescope(command, "--json", *arguments, **options)
        assert result.returncode == status, result.stdout + result.stderr
        return json.loads(result.stdout)

    return run
