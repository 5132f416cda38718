"""Rewrites the expressions that Python cannot overload: `and`, `or`, `not`, `if` and chains of comparisons.

They become calls of `both`, `either`, `negate` and `choose`, which a front end provides under the name in RUNTIME.
An operand that may go unevaluated is passed as a function.
"""

from __future__ import annotations

import ast
import functools
from typing import Any, TypeVar

RUNTIME = "__runtime__"

_Node = TypeVar("_Node", bound=ast.AST)
_LOAD = ast.Load()


class ExpressionRewriter(ast.NodeTransformer):
    def __init__(self, place: ast.stmt | ast.expr) -> None:
        self.place = place  # of new nodes. Filling it in afterwards would take as long as the rewriting

    def make(self, kind: type[_Node], *fields: Any) -> _Node:
        return kind(*fields, lineno=self.place.lineno, col_offset=self.place.col_offset)  # type: ignore[call-arg]

    def constant(self, value: Any) -> ast.expr:
        return self.make(ast.Constant, value)

    def load(self, name: str) -> ast.expr:
        return self.make(ast.Name, name, _LOAD)

    def method(self, owner: str, name: str, *arguments: ast.expr) -> ast.expr:
        return self.make(ast.Call, self.make(ast.Attribute, self.load(owner), name, _LOAD), list(arguments), [])

    def call(self, name: str, *arguments: ast.expr) -> ast.expr:
        return self.method(RUNTIME, name, *arguments)

    def parameters(self, *names: str) -> ast.arguments:
        return ast.arguments([], [self.make(ast.arg, name) for name in names], None, [], [], None, [])

    def deferred(self, value: ast.expr) -> ast.expr:
        return self.make(ast.Lambda, self.parameters(), value)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        name = "both" if isinstance(node.op, ast.And) else "either"
        values = [self.visit(value) for value in node.values]
        return functools.reduce(lambda left, right: self.call(name, left, self.deferred(right)), values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return self.call("negate", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return self.call("choose", node.test, self.deferred(node.body), self.deferred(node.orelse))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        return self._chain(node.left, node.ops, node.comparators)

    def _chain(self, left: ast.expr, operators: list[ast.cmpop], rest: list[ast.expr]) -> ast.expr:
        """`a < b < c` is `(lambda x, y: x < y and y < c)(a, b)`, which evaluates `b` once."""
        if len(operators) == 1:
            return self.make(ast.Compare, left, operators, rest)
        first = self._chain(self.load("__left__"), operators[:1], [self.load("__middle__")])
        others = self._chain(self.load("__middle__"), operators[1:], rest[1:])
        both = self.call("both", first, self.deferred(others))
        compare = self.make(ast.Lambda, self.parameters("__left__", "__middle__"), both)
        return self.make(ast.Call, compare, [left, rest[0]], [])
