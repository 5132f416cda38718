"""Runs the tests in a script, for `tilelang.testing.main()`."""

from __future__ import annotations

import importlib.util
import inspect
import os
import sys
from pathlib import Path
from typing import Any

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


def _run_plainly() -> int:
    """Without pytest, the tests that take no arguments."""
    ran = failed = 0
    for name, test in list(vars(sys.modules["__main__"]).items()):
        if name.startswith("test") and inspect.isfunction(test) and not inspect.signature(test).parameters:
            if reason := getattr(test, "__unittest_skip_why__", None):
                print(f"{name} was skipped: {reason}")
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


def run(file: str) -> int:
    global has_run
    has_run = True
    status = _run_with_pytest(file) if importlib.util.find_spec("pytest") else _run_plainly()
    return status if parent.mode == "run" else 0  # the parent has been told of each failure
