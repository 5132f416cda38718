"""Lets a script get past a reference that cannot run here, outside `run`.

Scripts often compute their reference first, with another library. A statement of the script that fails for want of
that library, or of a GPU, is skipped with a warning, and so is each one that needs a name it would have set. The
script's checks then mean nothing, but its kernels are still made and called.
"""

from __future__ import annotations

import ast
import builtins
import os
import re
import traceback
from types import TracebackType

from _tilescope import cuda_on_cpu, frames, library, own_check, problems

_NEEDS_GPU = re.compile(r"not implemented for|NVIDIA driver|not compiled with CUDA|from the 'CPU' backend")
_NEVER_SKIPPED = (ast.Return, ast.Raise, ast.Pass, ast.Break, ast.Continue, ast.Global, ast.Nonlocal)
_TRACED = ("prim_func", "macro", "script")  # such a function is run from its source, not from its code
_DEEPEST = 4  # Python nests at most 20 blocks

_statements: list[ast.stmt] = []  # those that may be skipped
_unset_names: set[str] = set()
_optional_imports: dict[str, str] = {}  # for each name that a `try` imports, its package
_told: set[str] = set()


def _cause(error: BaseException) -> str | None:
    """What the statement lacked: empty if only an earlier one's result, and None if it failed for another reason."""
    if isinstance(error, ModuleNotFoundError):
        return None if (error.name or "").partition(".")[0] in ("tilelang", "hidet") else str(error)
    if isinstance(error, NameError):
        name = "".join(re.findall(r"'(\w+)'", str(error))[:1])
        if name in _unset_names:
            return ""
        return f"it needs '{name}', from {_optional_imports[name]}" if name in _optional_imports else None
    if not cuda_on_cpu.installed or isinstance(error, library.CompileError) or not isinstance(error, Exception):
        return None
    if any(f"{os.sep}triton{os.sep}" in place.filename for place in traceback.extract_tb(error.__traceback__)):
        return "Triton needs a GPU"
    return f"torch needs a GPU for it ({str(error).splitlines()[0]})" if _NEEDS_GPU.search(str(error)) else None


def _warn(what: str, cause: str, span: library.Span) -> None:
    own_check.lose_reference()
    if cause and cause not in _told:
        _told.add(cause)
        problems.report_stop(library.Diagnostic("python", f"{what}: {cause}", span))


def warn_of_decorator(cause: str) -> None:
    _warn("a function is called without its decorator", cause, frames.current_span())


class _Skippable:
    def __init__(self, statement: int) -> None:
        self._statement = statement

    def __enter__(self) -> None:
        """Only a failure matters."""

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        if error is None or (cause := _cause(error)) is None:
            return False
        _unset_names.update(_assigned_names(_statements[self._statement]))
        _warn("a statement was skipped", cause, frames.span_of(error))
        return True


def _assigned_names(statement: ast.stmt) -> list[str]:
    names = [node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store]
    names += [node.asname or node.name.partition(".")[0] for node in ast.walk(statement) if isinstance(node, ast.alias)]
    return names + ([statement.name] if isinstance(statement, (ast.FunctionDef, ast.ClassDef)) else [])


def _is_skippable(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
    return not (is_docstring or is_future or isinstance(statement, _NEVER_SKIPPED))


def _wrapped(statement: ast.stmt) -> ast.stmt:
    place = {name: getattr(statement, name) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")}
    number = ast.Constant(len(_statements), **place)
    _statements.append(statement)
    guard = ast.Call(ast.Name("__skippable__", ast.Load(), **place), [number], [], **place)
    return ast.With([ast.withitem(guard)], [statement], **place)


def _wrap_block(block: list[ast.stmt], depth: int) -> list[ast.stmt]:
    """A `try` handles its own failures, and a `while` might never end with a statement missing."""
    for statement in block:
        if isinstance(statement, ast.Try):
            for node in ast.walk(statement):
                if isinstance(node, (ast.Import, ast.ImportFrom)):
                    package = (getattr(node, "module", None) or node.names[0].name).partition(".")[0]
                    _optional_imports.update(dict.fromkeys(_assigned_names(node), package))
        elif isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            if not any(getattr(mark, "attr", "") in _TRACED for mark in statement.decorator_list):
                statement.body = _wrap_block(statement.body, 0)
        elif isinstance(statement, (ast.If, ast.For, ast.With)) and depth < _DEEPEST:
            statement.body = _wrap_block(statement.body, depth + 1)
            if not isinstance(statement, ast.With):
                statement.orelse = _wrap_block(statement.orelse, depth + 1)
    return [_wrapped(statement) if _is_skippable(statement) else statement for statement in block]


def allow(tree: ast.Module) -> ast.Module:
    vars(builtins)["__skippable__"] = _Skippable
    return ast.Module(_wrap_block(tree.body, 0), [])
