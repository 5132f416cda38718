"""A script function: its syntax tree, its attributes and the names around it."""

from __future__ import annotations

import ast
import contextlib
import inspect
import linecache
import types
from typing import Any, NamedTuple

from _tilescope.library import Span, error

from ._expressions import evaluate


class Attributes:
    """`attrs`, `attrs.cuda` and v0.2.2's `attr`. Assigning to a field of one sets it for the function."""

    def __init__(self, legacy: bool = False) -> None:
        self.legacy = legacy

    @property
    def cuda(self) -> Attributes:
        return self


class Setting(NamedTuple):
    name: str
    value: ast.expr
    legacy: bool


class Function:
    """A function under `@hidet.script`, with the values that its outer names had there."""

    def __init__(self, function: types.FunctionType, frame: types.FrameType) -> None:
        code = function.__code__
        self.name = function.__name__
        self.file = code.co_filename
        self.signature = inspect.signature(function, locals=dict(frame.f_locals), eval_str=True)
        self.captured = {**function.__globals__, **frame.f_locals}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a name that is bound later, such as the function's own
                self.captured[name] = cell.cell_contents
        self.tree = self._parse(code.co_firstlineno)
        self.span = self.span_of(self.tree)
        self.names = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
        self.settings: dict[ast.stmt, Setting] = {
            node: setting for node in self.tree.body if (setting := self._setting_of(node))
        }

    def _parse(self, first_line: int) -> ast.FunctionDef:
        lines = inspect.getblock(linecache.getlines(self.file)[first_line - 1 :])
        if not lines:
            raise error("unsupported", f"the source of '{self.name}' cannot be found")
        # An `if` around an indented function keeps its columns as they are.
        opening = ["if True:\n"] if lines[0][0].isspace() else []
        tree = ast.increment_lineno(ast.parse("".join(opening + lines)), first_line - 1 - len(opening))
        return next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))

    def span_of(self, node: ast.stmt) -> Span:
        last = node.lineno if hasattr(node, "body") else node.end_lineno or node.lineno
        return Span(self.file, node.lineno, node.col_offset + 1, last)

    def _setting_of(self, node: ast.stmt) -> Setting | None:
        if not isinstance(node, ast.Assign) or not isinstance(node.targets[0], ast.Attribute):
            return None
        root, *path = ast.unparse(node.targets[0]).split(".")
        owner = self.captured.get(root)
        for field in path[:-1]:
            owner = getattr(owner, field, None)
        if not isinstance(owner, Attributes):
            return None
        return Setting(path[-1].removeprefix("cuda_"), node.value, owner.legacy)

    def setting(self, name: str) -> ast.expr | None:
        return {setting.name: setting.value for setting in self.settings.values()}.get(name)

    @property
    def kind(self) -> str:
        if stated := self.setting("func_kind"):
            return evaluate(stated, dict(self.captured))
        return "cuda_kernel" if self.setting("grid_dim") or self.setting("block_dim") else "cuda_internal"

    @property
    def is_legacy(self) -> bool:
        return any(setting.legacy for setting in self.settings.values())

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        from ._translator import Translator

        bound = self.signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        return Translator(self).run(bound.arguments, launch=self.kind == "cuda_kernel")
