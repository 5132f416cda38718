"""Evaluates a script's expressions. Python does the work, once the forms that it cannot overload are rewritten."""

from __future__ import annotations

import ast
import copy
import functools
import math
import types
from collections.abc import Callable
from typing import Any

from _tilescope import ir

from ._primitives import BUILTINS, MATH
from ._values import Scalar, apply, unwrap, wrap

_SCRIPT_MATH = types.SimpleNamespace(**{**vars(math), **MATH})


def is_known(condition: Any) -> bool:
    return not isinstance(condition, Scalar) or condition.expr.value is not None


def _choose(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    if is_known(condition):
        return then() if condition else otherwise()
    return wrap(ir.current().choose(condition.expr, lambda: unwrap(then()), lambda: unwrap(otherwise())))


def _truth(value: Any) -> Scalar:
    return Scalar(ir.cast("bool", unwrap(value)))


def _and(left: Any, right: Callable[[], Any]) -> Any:
    return (left and right()) if is_known(left) else _choose(left, lambda: _truth(right()), lambda: False)


def _or(left: Any, right: Callable[[], Any]) -> Any:
    return (left or right()) if is_known(left) else _choose(left, lambda: True, lambda: _truth(right()))


def _not(value: Any) -> Any:
    return (not value) if is_known(value) else apply("not", value)


def _divide(integers_stay: bool, a: Any, b: Any) -> Any:
    return a // b if integers_stay and isinstance(a, int) and isinstance(b, int) else a / b


def _call(helper: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(f"__{helper}", ast.Load()), list(arguments), [])


def _deferred(body: ast.expr) -> ast.expr:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), body)


class _Rewriter(ast.NodeTransformer):
    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        helper = "and" if isinstance(node.op, ast.And) else "or"
        return functools.reduce(lambda a, b: _call(helper, a, _deferred(b)), map(self.visit, node.values))

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        return _call(
            "choose", self.visit(node.test), _deferred(self.visit(node.body)), _deferred(self.visit(node.orelse))
        )

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return _call("not", self.visit(node.operand)) if isinstance(node.op, ast.Not) else self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return _call("divide", node.left, node.right) if isinstance(node.op, ast.Div) else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) == 1:
            return self.generic_visit(node)
        operands = [node.left, *node.comparators]
        links = [ast.Compare(operands[i], [op], [operands[i + 1]]) for i, op in enumerate(node.ops)]
        return self.visit(ast.BoolOp(ast.And(), [copy.deepcopy(link) for link in links]))


def outer_names(captured: dict[str, Any], integer_division: bool) -> dict[str, Any]:
    """What a script's expressions see beyond its own variables. In v0.2.2, `/` on Python's integers is `//`."""
    replacements = {
        id(math): _SCRIPT_MATH,
        **{id(getattr(math, name)): MATH[name] for name in MATH if hasattr(math, name)},
    }
    return {
        **BUILTINS,
        **{name: replacements.get(id(value), value) for name, value in captured.items()},
        "__choose": _choose,
        "__and": _and,
        "__or": _or,
        "__not": _not,
        "__divide": functools.partial(_divide, integer_division),
    }


def evaluate(node: ast.expr, names: dict[str, Any]) -> Any:
    tree = ast.fix_missing_locations(ast.Expression(_Rewriter().visit(copy.deepcopy(node))))
    return eval(compile(tree, "<hidet script>", "eval"), names)
