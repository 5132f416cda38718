"""Helpers for test files. The `requires_*` marks follow the chosen device and target, the simulator included."""

from __future__ import annotations

import functools
import importlib.util
import operator
import random
import sys
from collections.abc import Callable
from typing import Any

from _tilescope import devices
from _tilescope.testing import main  # noqa: F401

from .utils.tensor import torch_assert_close  # noqa: F401

Mark = Callable[[Any], Any]


def _requires(met: bool, reason: str) -> Mark:
    """Only a test runner skips: a direct call of the function still runs it."""

    def mark(test: Any) -> Any:
        if met:
            return test
        if "pytest" in sys.modules:
            return sys.modules["pytest"].mark.skip(reason=reason)(test)
        test.__unittest_skip__, test.__unittest_skip_why__ = True, reason
        return test

    return mark


requires_cuda = requires_cuda_or_cdna = _requires(True, "")
requires_rocm = requires_cdna = requires_gfx950 = _requires(False, "needs an AMD GPU")
requires_metal = _requires(False, "needs Metal")
requires_llvm = _requires(False, "needs TileLang's CPU target")


def requires_package(*packages: str) -> Mark:
    return _requires(all(map(importlib.util.find_spec, packages)), f"needs {', '.join(packages)}")


def requires_cuda_compute_version(major_version: int, minor_version: int = 0, mode: str = "ge") -> Mark:
    compare = getattr(operator, mode)
    met = any(compare(tuple(version), (major_version, minor_version)) for version in devices.device().capabilities)
    return _requires(met, f"needs a compute capability {mode} {major_version}.{minor_version}")


requires_cuda_compute_version_ge = functools.partial(requires_cuda_compute_version, mode="ge")
requires_cuda_compute_version_gt = functools.partial(requires_cuda_compute_version, mode="gt")
requires_cuda_compute_version_eq = functools.partial(requires_cuda_compute_version, mode="eq")
requires_cuda_compute_version_le = functools.partial(requires_cuda_compute_version, mode="le")
requires_cuda_compute_version_lt = functools.partial(requires_cuda_compute_version, mode="lt")


def set_random_seed(seed: int = 42) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed)
    if importlib.util.find_spec("torch"):
        importlib.import_module("torch").manual_seed(seed)


def process_func(func: Callable[..., Any], name: str | None = None, /, **kwargs: Any) -> None:
    print(f"{name or func.__module__}: {func(**kwargs)} ms")


def regression(prefixes: tuple[str, ...] = ("regression_",), verbose: bool = True) -> None:
    for name, value in list(sys._getframe(1).f_globals.items()):
        if name.startswith(tuple(prefixes)) and callable(value):
            value()
