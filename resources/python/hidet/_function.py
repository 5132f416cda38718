"""A script function: its syntax tree, its attributes and the names around it."""

from __future__ import annotations

import ast
import inspect
import types
from typing import Any, NamedTuple

from _tilescope.definitions import closure_of, definition_of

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
        self.name = function.__name__
        self.signature = inspect.signature(function, locals=dict(frame.f_locals), eval_str=True)
        self.captured = {**function.__globals__, **frame.f_locals, **closure_of(function)}
        definition = definition_of(function)
        self.tree, self.span_of = definition.node, definition.span
        self.span = self.span_of(self.tree)
        self.names = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
        self.settings: dict[ast.stmt, Setting] = {
            node: setting for node in self.tree.body if (setting := self._setting_of(node))
        }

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
