"""Runs the tests in a script, for `tilelang.testing.main()`."""

from __future__ import annotations

import importlib.util
import inspect
import linecache
import os
import sys
import types
from pathlib import Path
from typing import Any, NoReturn

from _tilescope import frames, library, own_check, parent, problems

_NOTHING_RAN = 5  # pytest's status for it

has_run = False


class _Outcomes:
    """A pytest plugin."""

    def __init__(self) -> None:
        self.skipped: list[str] = []
        self.ran = 0

    def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
        import pytest

        error = call.excinfo and call.excinfo.value
        if isinstance(error, pytest.skip.Exception):
            self.skipped.append(f"{item.name} was skipped: {error}")
            if parent.mode != "run":
                span = library.Span(str(item.path), (item.location[1] or 0) + 1, 1, 0)
                problems.report_stop(library.Diagnostic("python", self.skipped[-1], span))
        elif error and parent.mode != "run" and not item.get_closest_marker("xfail"):
            problems.report(error)
        self.ran += call.when == "call" and not isinstance(error, pytest.skip.Exception)
        if call.when == "teardown":
            own_check.forget_calls()


class _RunningScript:
    """A pytest plugin that takes the tests from the script as it has run, whatever its file holds or is named."""

    def __init__(self, file: str) -> None:
        self._path = Path(file).absolute()

    def pytest_collect_file(self, file_path: Path, parent: Any) -> Any:
        is_ours = file_path == self._path and file_path.suffix != ".py"
        return self.pytest_pycollect_makemodule(file_path, parent) if is_ours else None

    def pytest_pycollect_makemodule(self, module_path: Path, parent: Any) -> Any:
        import pytest

        class Script(pytest.Module):
            def _getobj(self) -> Any:
                return sys.modules["__main__"]

        return Script.from_parent(parent, path=module_path)


def _run_with_pytest(file: str) -> int:
    import pytest

    outcomes = _Outcomes()
    plugins: list[Any] = [outcomes]
    options = ["-p", "no:cacheprovider"]
    if parent.mode != "run" or not file.endswith(".py"):
        plugins.append(_RunningScript(file))
    if parent.mode != "run":
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        options += ["-qq", "-s", "--assert=plain", "--tb=no", "--no-summary", "-o", "addopts="]
    status = int(pytest.main([file, *options, *sys.argv[1:]], plugins))
    if outcomes.skipped and not outcomes.ran:
        print(f"tilescope: no test ran, which is not a pass: {outcomes.skipped[0]}", file=sys.stderr)
        return _NOTHING_RAN
    return status


def _tell_of_skip(text: str, test: types.CodeType) -> None:
    if parent.mode == "run":
        print(text)
    else:
        problems.report_stop(library.Diagnostic("python", text, library.Span(test.co_filename, test.co_firstlineno, 1)))


def _is_plain(file: str) -> bool:
    """Whether pytest would do no more than call the script's functions. Starting it takes longer than a kernel does."""

    def needs_runner(name: str, value: Any) -> bool:
        if inspect.isclass(value):
            return name.startswith("Test") or any(base.__name__ == "TestCase" for base in value.__mro__)
        if name.startswith("test") and callable(value):
            return not inspect.isfunction(value) or bool(inspect.signature(value).parameters)
        return name.lower().startswith(("setup", "teardown"))

    settings = ("conftest.py", "pytest.ini")
    return not (
        sys.argv[1:]
        or "pytest" in sys.modules
        or any("pytest" in line for line in linecache.getlines(file))
        or any(needs_runner(name, value) for name, value in vars(sys.modules["__main__"]).items())
        or any((folder / name).exists() for folder in Path(file).absolute().parents for name in settings)
    )


def _run_plainly() -> int:
    """Without pytest, the tests that take no arguments."""
    ran = failed = 0
    for name, test in list(vars(sys.modules["__main__"]).items()):
        if name.startswith("test") and inspect.isfunction(test) and not inspect.signature(test).parameters:
            if reason := getattr(test, "__unittest_skip_why__", None):
                _tell_of_skip(f"{name} was skipped: {reason}", inspect.unwrap(test).__code__)
                continue
            ran += 1
            try:
                test()
            except Exception as error:
                failed += 1
                (frames.print_exception if parent.mode == "run" else problems.report)(error)
            own_check.forget_calls()
    print(f"{ran - failed} passed, {failed} failed")
    return min(failed, 1) if ran else _NOTHING_RAN


def main() -> NoReturn:
    """Runs the tests of the script that calls it, and exits with their status."""
    sys.exit(run(sys._getframe(1).f_code.co_filename))


def run(file: str) -> int:
    global has_run
    has_run = True
    plainly = (parent.mode != "run" and _is_plain(file)) or not importlib.util.find_spec("pytest")
    status = _run_plainly() if plainly else _run_with_pytest(file)
    return status if parent.mode == "run" else 0  # the parent has been told of each failure
