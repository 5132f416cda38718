"""Hooks into Python's import system."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import importlib.abc
import importlib.machinery
import importlib.util
import linecache
import site
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from typing import Any, NoReturn

from _tilescope import frames, keeping_bytecode

_CATCH_IMPORT_ERROR = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}

_actions: dict[str, list[Callable[[Any], None]]] = {}  # for after the import of each module
_preparations: dict[str, Callable[[], None]] = {}


def site_folders() -> list[str]:
    return [*site.getsitepackages(), site.getusersitepackages()]


def act_on(name: str, module: types.ModuleType) -> None:
    """The script has got this module for the first time."""
    for action in _actions.pop(name, []):
        action(module)


@contextlib.contextmanager
def actions_postponed() -> Iterator[None]:
    postponed = _actions.copy()
    _actions.clear()
    yield
    _actions.update(postponed)


class _AfterImport(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _actions else None
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_then_act(module: types.ModuleType) -> None:
            if name in _preparations:
                _preparations.pop(name)()
            execute(module)
            act_on(name, module)

        loader.exec_module = execute_then_act
        return spec


sys.meta_path.insert(0, _AfterImport())


def when_imported(name: str, action: Callable[[Any], None]) -> None:
    if sys.modules.get(name):
        action(sys.modules[name])
    else:
        _actions.setdefault(name, []).append(action)


def before_import(name: str, prepare: Callable[[], None]) -> None:
    """Only with `when_imported`, and only if the module's code is still to run."""
    _preparations[name] = prepare


class _StandInLoader(SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        with keeping_bytecode():
            super().exec_module(module)


class _StandIns(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, [frames.STAND_INS]) if name in ("tilelang", "hidet") else None
        if spec and spec.origin:
            spec.loader = _StandInLoader(name, spec.origin)
        return spec


def prefer_stand_ins() -> None:
    """Even to a checkout of the real package in the script's own folder, or to an editable install."""
    sys.meta_path.insert(0, _StandIns())


def compile_users_modules_with(compile_source: Callable[[bytes, str], types.CodeType]) -> None:
    class Loader(SourceFileLoader):
        def get_code(self, name: str) -> types.CodeType:
            return compile_source(self.get_data(self.path), self.path)

    class Finder(importlib.abc.MetaPathFinder):
        def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name, path)
            if spec and spec.origin and type(spec.loader) is SourceFileLoader and frames.is_users(spec.origin):
                spec.loader = Loader(name, spec.origin)
            return spec

    sys.meta_path.insert(sys.meta_path.index(PathFinder), Finder())


class _Missing:
    """A module that is not installed, or a name from one. It can be passed around until it is really used."""

    def __init__(self, error: ModuleNotFoundError, do_without: Callable[[str], None]) -> None:
        self._error = error
        self._do_without = do_without

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return []
        if name == "__version__":
            self._fail()
        if name.startswith("_") or not frames.is_users(sys._getframe(1).f_code.co_filename):
            raise AttributeError(name)
        return self

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        # A decorator, or the call that makes one, runs long before the function that it is for.
        if len(arguments) == 1 and isinstance(arguments[0], types.FunctionType):
            return self._undecorated(arguments[0])
        frame = sys._getframe(1)
        if linecache.getline(frame.f_code.co_filename, frame.f_lineno).lstrip().startswith("@"):
            return self
        self._fail()

    def _undecorated(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            self._do_without(str(self._error))
            return function(*arguments, **options)

        return call

    def _fail(self, *arguments: Any) -> NoReturn:
        raise ModuleNotFoundError(str(self._error), name=self._error.name)

    def _itself(self, other: Any) -> _Missing:
        return self

    def __mro_entries__(self, bases: Any) -> tuple[type, ...]:
        return ()

    __or__ = __ror__ = __getitem__ = _itself  # in annotations
    __bool__ = __iter__ = __index__ = __float__ = __str__ = __instancecheck__ = __lt__ = __ge__ = _fail


@functools.cache
def _guarded_lines(file: str) -> set[int]:
    """Those within a `try` or a `suppress` that handles ImportError."""

    def handles(caught: ast.AST | None) -> bool:
        return caught is None or any(getattr(node, "id", "") in _CATCH_IMPORT_ERROR for node in ast.walk(caught))

    lines: set[int] = set()
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return lines
    for node in ast.walk(tree):
        if (isinstance(node, ast.Try) and any(handles(handler.type) for handler in node.handlers)) or (
            isinstance(node, ast.With) and any(handles(item.context_expr) for item in node.items)
        ):
            lines.update(range(node.body[0].lineno, (node.body[-1].end_lineno or 0) + 1))
    return lines


def defer_missing_modules(do_without: Callable[[str], None]) -> None:
    """Makes an unguarded import of a missing module, in the user's own files, fail at its first use instead.

    A decorator from such a module is left out, and `do_without` hears of it when the function is called.
    """
    real_import = builtins.__import__

    def deferring_import(*arguments: Any, **options: Any) -> Any:
        try:
            return real_import(*arguments, **options)
        except ModuleNotFoundError as error:
            if not frames.is_users(sys._getframe(1).f_code.co_filename):
                raise
            if (error.name or "").partition(".")[0] in ("tilelang", "hidet"):
                raise
            if any(frame.f_lineno in _guarded_lines(frame.f_code.co_filename) for frame in frames.users_frames()):
                raise
            return _Missing(error, do_without)

    builtins.__import__ = deferring_import
