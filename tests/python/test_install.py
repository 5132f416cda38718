"""Each way of installing gives a copy that works by itself, wherever it is put."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Prints every file of ours that the script's process uses.
FILES_IN_USE = """
import sys, tilelang
files = [getattr(module, "__file__", None) or "" for module in sys.modules.values()]
files = [file for file in files if "/tilelang/" in file or "/_tilescope/" in file]
mapped = [line.split(maxsplit=5)[-1].strip() for line in open("/proc/self/maps")]
print(*files, *(file for file in mapped if "libtilescope" in file), sep="\\n")
"""

# What Debian's smallest installation has.
BASE_LIBRARIES = {"ld-linux-x86-64", "libc", "libgcc_s", "libm", "libstdc++", "libz", "libzstd", "linux-vdso"}


def run(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def build(program):
    return program.parents[1]


@pytest.fixture
def has_window(program):
    return program.with_name("tilescope-gui").exists()


@pytest.fixture
def user(tmp_path):
    """The options of `run` for someone with an empty home, who has named a Python."""
    home = tmp_path / "home"
    home.mkdir()
    return {"cwd": home, "env": {"PATH": os.environ["PATH"], "HOME": str(home), "TILESCOPE_PYTHON": sys.executable}}


def moved(prefix, tmp_path):
    return prefix.rename(tmp_path / "déplacé [1] here")


def expect_to_work(prefix, user, *, window):
    program, samples = prefix / "bin/tilescope", prefix / "share/tilescope/samples"
    (verdict,) = json.loads(run(program, "verify", samples / "transpose.py", "--json", **user))["kernels"]
    assert verdict["passed"] and verdict["own_check"] == "passed"

    script = user["cwd"] / "files.py"
    script.write_text(FILES_IN_USE)
    files = [Path(line) for line in run(program, "run", script, **user).splitlines()]
    assert prefix / "lib/libtilescope.so" in files and prefix / "share/tilescope/python/tilelang/__init__.py" in files
    assert all(file.is_relative_to(prefix) for file in files)
    assert not [path for path in prefix.rglob("*") if path.is_symlink()]
    foreign = [line.split()[0] for line in run("ldd", program, **user).splitlines() if str(prefix) not in line]
    assert {Path(name).name.partition(".so")[0] for name in foreign} <= BASE_LIBRARIES

    notices = prefix / "share/doc/tilescope"
    for licence in (notices / "licenses").iterdir():
        assert f"`{licence.name}`" in (notices / "NOTICES.md").read_text()
    assert "LLVM Exceptions" in (notices / "licenses/llvm.txt").read_text()

    picture = user["cwd"] / "window.png"
    command = [program, "screenshot", samples / "transpose.py", "--out", picture]
    if window:
        run(*command, **user)
        assert picture.read_bytes().startswith(b"\x89PNG")
    else:
        refusal = subprocess.run(command, capture_output=True, text=True, **user)
        assert refusal.returncode == 2 and "only the command line" in refusal.stderr


def test_cmake_installs_a_copy_with_its_file_types(build, has_window, user, tmp_path):
    run("cmake", "--install", build, "--prefix", tmp_path / "prefix")
    prefix = moved(tmp_path / "prefix", tmp_path)
    expect_to_work(prefix, user, window=has_window)
    if has_window:
        desktop_file = prefix / "share/applications/tilescope.desktop"
        run("desktop-file-validate", desktop_file)
        run("update-mime-database", prefix / "share/mime")
        types = dict(line.split(":")[::-1] for line in (prefix / "share/mime/globs").read_text().splitlines()[2:])
        assert f"MimeType={types['*.tilescope']};{types['*.tile']};\n" in desktop_file.read_text()
        assert (prefix / "share/icons/hicolor/scalable/apps/tilescope.svg").is_file()


def test_the_tarball_can_be_unpacked_anywhere(build, has_window, user, tmp_path):
    run("cpack", "--config", build / "CPackConfig.cmake", "-G", "TGZ", "-B", tmp_path)
    (tarball,) = tmp_path.glob("*.tar.gz")
    run("tar", "-xf", tarball, "-C", tmp_path)
    expect_to_work(moved(tmp_path / tarball.name.removesuffix(".tar.gz"), tmp_path), user, window=has_window)


def test_the_command_line_has_a_debian_package_without_qt(build, has_window, user, tmp_path):
    run("cpack", "--config", build / "CPackConfig.cmake", "-G", "DEB", "-B", tmp_path)
    (command_line,) = tmp_path.glob("tilescope_*.deb")
    needs = run("dpkg-deb", "--field", command_line, "Depends")
    assert "python3-numpy" in needs and "libc6" in needs and "qt" not in needs
    run("dpkg-deb", "--extract", command_line, tmp_path / "root")
    expect_to_work(tmp_path / "root/usr", user, window=False)
    if has_window:
        (window,) = tmp_path.glob("tilescope-gui_*.deb")
        assert "libqt6widgets6" in run("dpkg-deb", "--field", window, "Depends")
        assert "./usr/bin/tilescope-gui\n" in run("dpkg-deb", "--contents", window)


def test_a_clone_installs_without_qt_and_can_then_be_removed(root, build, user, tmp_path):
    """Compiling takes minutes, so the clone borrows the two binaries. All else is its own."""
    origin, clone = tmp_path / "origin.git", tmp_path / "clone"
    git = ["git", f"--git-dir={origin}", f"--work-tree={root}", "-c", "user.name=Test", "-c", "user.email="]
    run("git", "init", "--bare", origin)
    run(*git, "add", "--all", cwd=root)  # as a commit of the working tree would be
    run(*git, "commit", "--no-gpg-sign", "--message", "All", cwd=root)
    run("git", "clone", origin.as_uri(), clone)
    without_qt = ["-DTILESCOPE_WINDOW=OFF", "-DCMAKE_DISABLE_FIND_PACKAGE_Qt6=ON"]
    run("cmake", "--preset", "default", *without_qt, cwd=clone)
    for binary in ("bin/tilescope", "lib/libtilescope.so"):
        shutil.copy(build / binary, clone / "build" / binary)
    run("cmake", "--install", clone / "build", "--prefix", tmp_path / "prefix")
    quickly = ["-D", "CPACK_DEBIAN_PACKAGE_SHLIBDEPS=OFF"]
    run("cpack", "--config", clone / "build/CPackConfig.cmake", "-G", "DEB", "-B", tmp_path, *quickly)
    (package,) = tmp_path.glob("*.deb")
    assert "python3-numpy" in run("dpkg-deb", "--field", package, "Depends")
    shutil.rmtree(clone)
    expect_to_work(tmp_path / "prefix", user, window=False)


def test_doctor_tells_a_bare_python_how_to_get_its_packages(build, user, tmp_path):
    run("cmake", "--install", build, "--component", "cli", "--prefix", tmp_path / "prefix")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    environment = {"PATH": str(tmp_path / "bare/bin"), "HOME": str(tmp_path / "my home"), "TILESCOPE_NVRTC": "none"}

    def examine():
        report = json.loads(run(tmp_path / "prefix/bin/tilescope", "doctor", "--json", env=environment))
        return {component["name"]: component for component in report["components"]}

    personal = tmp_path / "my home/.local/share/tilescope/venv"
    install = f"'{personal}/bin/python' -m pip install"
    components = examine()
    assert components["NumPy"]["advice"].endswith(
        f"\npython3 -m venv --system-site-packages '{personal}' && {install} numpy"
    )
    assert f"{install} 'nvidia-cuda-nvrtc" in components["NVRTC"]["advice"]

    run(sys.executable, "-m", "venv", "--without-pip", personal)
    components = examine()
    assert components["Python"]["detail"].endswith(f"{personal}/bin/python")
    assert components["NumPy"]["advice"].endswith(f"\n{install} numpy")
