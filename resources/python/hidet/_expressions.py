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
from _tilescope.rewriting import RUNTIME, ExpressionRewriter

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


class _Rewriter(ExpressionRewriter):
    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return self.call("divide", node.left, node.right) if isinstance(node.op, ast.Div) else node


def outer_names(captured: dict[str, Any], integer_division: bool) -> dict[str, Any]:
    """What a script's expressions see beyond its own variables. In v0.2.2, `/` on Python's integers is `//`."""
    replacements = {
        id(math): _SCRIPT_MATH,
        **{id(getattr(math, name)): MATH[name] for name in MATH if hasattr(math, name)},
    }
    divide = functools.partial(_divide, integer_division)
    return {
        **BUILTINS,
        **{name: replacements.get(id(value), value) for name, value in captured.items()},
        RUNTIME: types.SimpleNamespace(choose=_choose, both=_and, either=_or, negate=_not, divide=divide),
    }


def evaluate(node: ast.expr, names: dict[str, Any]) -> Any:
    tree = ast.fix_missing_locations(ast.Expression(copy.deepcopy(node)))
    return eval(compile(_Rewriter(tree.body).visit(tree), "<hidet script>", "eval"), names)
