"""Keeps large packages imported from one run of a script to the next. app/session/process/warm_python.h asks for it.

A server imports them and only ever forks. In a fork they are parked outside `sys.modules` until the script imports
them. If the script would have got something else by then, having set OMP_NUM_THREADS say, the fork is stale, and the
parent starts again with a new Python. The user's own modules are never imported ahead.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import gc
import importlib
import os
import select
import signal
import sys
import types
import warnings
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, NoReturn

from _tilescope import devices, imports, parent, placement

# Those that neither open the GPU nor start work when they are imported, which a fork would not survive.
_MODULES = (
    "numpy", "numpy.random", "numpy.testing", "tilelang", "hidet", "pytest", "einops", "sympy",
    "torch", "torch.fx.experimental.symbolic_shapes", "triton",
)  # fmt: skip
_STAND_INS = ("tilelang", "hidet")
_NEED_NUMPY = ("hidet", "torch")
_VARIABLES_READ_ON_IMPORT = (
    "ATEN_", "CUBLAS", "CUDA_", "CUDNN", "GOMP_", "KMP_", "MKL_", "NPY_", "NUMPY_", "NVIDIA_", "OMP_", "OPENBLAS_",
    "PYTORCH", "SYMPY_", "TORCH", "TRITON_",
)  # fmt: skip
_CHANNEL = 3
_REHEARSED_COPIES = 4  # of this file, to be as long as a long script

_parked: dict[str, dict[str, types.ModuleType]] = {}  # by package
_conditions: dict[str, dict[str, Any]] = {}  # under which each module was imported
_variables_set: dict[str, dict[str, str]] = {}  # by each package's import
_dependencies: set[str] = set()  # the other top-level modules that came with them
_installed_at: list[int] | None = None
_driver_variables: dict[str, str] | None = None  # with which a fork starts the driver


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES_READ_ON_IMPORT)}


def _visible_gpus() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name == devices.VISIBLE_GPUS}


@contextlib.contextmanager
def _with_variables(variables: dict[str, str]) -> Iterator[None]:
    def change_to(wanted: dict[str, str]) -> None:
        for name in _variables().keys() - wanted.keys():
            del os.environ[name]
        os.environ.update(wanted)

    before = _variables()
    change_to(variables)
    try:
        yield
    finally:
        change_to(before)


def _conditions_of(name: str) -> dict[str, Any]:
    """What decides the outcome of importing it now."""
    if name in _STAND_INS or "." in name:
        return {}
    spec = PathFinder.find_spec(name)
    return {"origin": spec and spec.origin, "variables": _variables()}


def _installation_times() -> list[int]:
    return [os.stat(folder).st_mtime_ns for folder in imports.site_folders() if os.path.isdir(folder)]


def _give_up() -> NoReturn:
    parent.send("stale")
    os._exit(0)


def _park() -> None:
    for name in list(sys.modules):
        if (package := name.partition(".")[0]) in _conditions:
            _parked.setdefault(package, {})[name] = sys.modules.pop(name)


def _unpark(package: str) -> None:
    if package in _NEED_NUMPY and "numpy" in _parked:
        _unpark("numpy")
    if _conditions_of(package) != _conditions[package]:
        _give_up()
    modules = _parked.pop(package)
    sys.modules.update(modules)
    os.environ.update(_variables_set[package])
    # A new Python would not draw the numbers of the last run.
    if package == "torch":
        modules["torch"].default_generator.seed()
    if "numpy.random" in modules:
        modules["numpy.random"].seed()
    for name, module in modules.items():
        imports.act_on(name, module)


class _Importer:
    """Hands out the parked packages, and tells the parent of those that could have been."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name in _parked:
            spec: Any = copy.copy(_parked[name][name].__spec__)
            spec.loader = self
            return spec
        if name in _STAND_INS:
            parent.send("imported", module=name, conditions={})
        elif name in _MODULES:
            conditions = _conditions_of(name)
            imports.when_imported(name, lambda _: parent.send("imported", module=name, conditions=conditions))
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """The default will do, since it is replaced."""

    def exec_module(self, module: types.ModuleType) -> None:
        del sys.modules[module.__name__]
        _unpark(module.__name__)


def _import_ahead(wanted: dict[str, dict[str, Any]]) -> None:
    before = set(sys.modules)
    for name in _MODULES:
        package = name.partition(".")[0]
        if name not in wanted or package not in wanted:
            continue
        with _with_variables(variables := wanted[package].get("variables", _variables())):
            # The script may have found a package of that name somewhere else.
            if _conditions_of(package) == wanted[package]:
                importlib.import_module(name)
                _conditions[package] = wanted[package]
                _variables_set.setdefault(package, {}).update(_variables().items() - variables.items())
    _park()
    _dependencies.update(name.partition(".")[0] for name in sys.modules.keys() - before)


def _become_fork(request: dict[str, Any]) -> None:
    channel, output = request["sockets"]
    os.setpgid(0, 0)
    for source, target in ((channel, _CHANNEL), (output, 1), (output, 2)):
        os.dup2(source, target)
    os.close(channel)
    os.close(output)
    os.environ.update(request["variables"])


def serve(wanted: dict[str, dict[str, Any]]) -> None:
    """Returns in each fork, and never in the server."""
    global _installed_at, _driver_variables
    parent.connect()
    _installed_at = _installation_times()
    _driver_variables = wanted.get("driver", _visible_gpus())
    gc.disable()
    with imports.actions_postponed():
        _import_ahead(wanted)
    gc.freeze()  # a collection in a fork would copy every page
    gc.enable()
    forks: dict[int, int] = {}
    dying: list[int] = []
    while True:
        request = parent.receive()
        dying = [process for process in dying if os.waitpid(process, os.WNOHANG)[0] == 0]
        if "end" in request:
            process = forks.pop(request["end"])
            os.killpg(process, signal.SIGKILL)
            if request["wants_status"]:
                parent.send("status", status=os.waitpid(process, 0)[1])
            else:
                dying.append(process)
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of threads, which here only wait
            process = os.fork()
        if process == 0:
            _become_fork(request)
            return
        forks[request["fork"]] = process
        with contextlib.suppress(OSError):
            os.setpgid(process, process)  # its end may be asked for before it has done so itself
        for socket in request["sockets"]:
            os.close(socket)


def _load_gpu_code(torch: Any) -> Iterator[object]:
    """CUDA loads each of torch's kernels at its first use, which is most of what a short script waits for."""
    yield (values := torch.empty(64, 64, device="cuda"))
    yield values.normal_(generator=torch.Generator("cuda"))
    yield (halves := values.half())
    yield values @ values
    yield halves @ halves
    yield torch.testing.assert_close(halves, halves)
    yield str(halves)


def _copy_pages() -> None:
    """A fork copies each page that it writes to, if only a reference count. Every script would wait for these."""
    for modules in _parked.values():
        list(modules.items())
    # Trees and code fill the gaps in the server's memory first.
    tree = ast.parse(Path(__file__).read_text(encoding="utf-8") * _REHEARSED_COPIES)
    compile(ast.Module([node for node in tree.body if isinstance(node, ast.FunctionDef)], []), __file__, "exec")


def prepare() -> None:
    """What a fork can do for its script, until that arrives."""
    _open_gpu()
    if not _script_is_waiting():
        _copy_pages()


def _script_is_waiting() -> bool:
    return bool(select.select([_CHANNEL], [], [], 0)[0])


def _open_gpu() -> None:
    variables = _conditions.get("torch", {}).get("variables", _variables()).copy()
    variables.pop(devices.VISIBLE_GPUS, None)
    variables |= _driver_variables or {}
    with _with_variables(variables):
        has_gpu = devices.device().is_gpu
    devices.device.cache_clear()
    if not has_gpu or "torch" not in _parked:
        return
    placement.expect_gpu()
    torch = _parked["torch"]["torch"]
    for package in ("numpy", "torch"):
        sys.modules.update(_parked.get(package, {}))
    # If the GPU is full or torch cannot use it, the script will find that out for itself.
    with imports.actions_postponed(), _with_variables(variables), contextlib.suppress(RuntimeError, AssertionError):
        for _ in _load_gpu_code(torch):
            if _script_is_waiting():
                break
        torch.cuda.empty_cache()
    _park()


def _check_driver() -> None:
    """The driver reads CUDA_VISIBLE_DEVICES once, and in a fork it has done so already."""
    if _driver_variables is None:
        parent.send("imported", module="driver", conditions=_visible_gpus())
    elif _driver_variables != _visible_gpus():
        _give_up()


def begin(folder: str) -> None:
    """Before a script in `folder` runs, in a fork or in a new Python."""
    if _installed_at is not None:
        shadowed = _dependencies & {entry.partition(".")[0] for entry in os.listdir(folder)}
        if _installed_at != _installation_times():
            _give_up()
        for name in [name for name in sys.modules if shadowed and name.partition(".")[0] in shadowed]:
            del sys.modules[name]
    devices.before_driver_use.append(_check_driver)
    finder: Any = _Importer()
    sys.meta_path.insert(0, finder)
