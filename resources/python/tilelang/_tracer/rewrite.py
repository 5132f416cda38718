"""Rewrites a function so that its statements call `statements`, which decides between Python and run time."""

from __future__ import annotations

import ast
import functools
import re
import types
from collections.abc import Callable
from typing import Any, cast

from _tilescope.definitions import Definition, definition_of
from _tilescope.library import error
from _tilescope.rewriting import RUNTIME, ExpressionRewriter

from . import statements

# No expression on a line without these has anything to rewrite, and most of a kernel's nodes are on such lines.
_MAY_NEED_REWRITING = re.compile(r"\b(and|or|not|if|if_then_else)\b|[<>]|[=!:]=")


def _inner_code(code: types.CodeType) -> types.CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, types.CodeType))


@functools.cache
def _traced_code(definition: Definition, name: str, free_names: tuple[str, ...]) -> types.CodeType:
    module: Any = ast.parse(f"def outer({', '.join((RUNTIME, *free_names))}): pass")
    module.body[0].body = [_Rewriter(definition).rewrite_function()]
    outer = _inner_code(compile(module, definition.file, "exec", dont_inherit=True))
    return _inner_code(outer).replace(co_name=name)


def traced_version(function: Any) -> Callable[..., Any]:
    """`function` rewritten, with the same globals, closure and defaults."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    code = _traced_code(definition_of(function), function.__code__.co_name, tuple(cells))
    cells[RUNTIME] = types.CellType(statements)
    closure = tuple(cells[name] for name in code.co_freevars)
    traced = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    traced.__kwdefaults__ = function.__kwdefaults__
    return traced


class _Rewriter(ExpressionRewriter):
    def __init__(self, definition: Definition) -> None:
        super().__init__(definition.node)
        self._definition = definition
        self._busy_lines = {number for number, line in definition.lines.items() if _MAY_NEED_REWRITING.search(line)}
        self._temporaries = 0
        self._has_named_expression = False
        self._assigned: list[str] = []  # the names of all assignments so far

    def rewrite_function(self) -> ast.FunctionDef:
        node = self._definition.take_node()
        arguments = node.args
        for argument in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs):
            argument.annotation = None
        arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
        node.name, node.decorator_list, node.returns = "__traced__", [], None
        node.body = self._block(node.body)
        return node

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.expr) and self._busy_lines.isdisjoint(range(node.lineno, (node.end_lineno or 0) + 1)):
            return node
        return super().visit(node)

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        around = self.place
        rewritten: list[ast.stmt] = []
        for statement in block:
            self.place = statement
            span = self.constant(tuple(self._definition.span(statement)))
            rewritten.append(self.make(ast.Expr, self.call("at", span)))
            parts = self.visit(statement)
            rewritten += parts if isinstance(parts, list) else [parts]
        self.place = around
        return rewritten

    def _temporary(self) -> str:
        self._temporaries += 1
        return f"__temporary{self._temporaries}__"

    def _target(self, name: str) -> ast.expr:
        return self.make(ast.Name, name, ast.Store())

    def _set(self, name: str, value: ast.expr) -> ast.stmt:
        return self.make(ast.Assign, [self._target(name)], value)

    def _previous(self, name: str) -> ast.expr:
        """What the name stands for so far, which may be nothing."""
        return self.deferred(self.load(name))

    def _read(self, value: ast.expr) -> ast.expr:
        """A bare name that holds a mutable variable stands for its value, not for the variable."""
        if isinstance(value, ast.Tuple):
            return self.make(ast.Tuple, [self._read(item) for item in value.elts], ast.Load())
        return self.call("read", value) if isinstance(value, ast.Name) else value

    def _assign(self, target: ast.expr, value: ast.expr, *, fresh: bool = False) -> list[ast.stmt]:
        """A `fresh` name is a new one, even if it stands for a mutable variable so far."""
        if isinstance(target, ast.Name):
            self._assigned += [] if fresh else [target.id]
            previous = [] if fresh or target.id == "_" else [self._previous(target.id)]
            return [self._set(target.id, self.call("bind", self.constant(target.id), value, *previous))]
        if not isinstance(target, (ast.Tuple, ast.List)):
            return [self.make(ast.Assign, [self.visit(target)], value)]
        holders: list[ast.expr] = []
        assignments: list[ast.stmt] = []
        for item in target.elts:
            holder = self._temporary()
            if isinstance(item, ast.Starred):
                holders.append(self.make(ast.Starred, self._target(holder), ast.Store()))
                item = item.value
            else:
                holders.append(self._target(holder))
            assignments += self._assign(item, self.load(holder), fresh=fresh)
        stores = all(isinstance(item, ast.Subscript) for item in target.elts)
        values = self.call("unpack_to_store" if stores else "unpack", value)
        return [self.make(ast.Assign, [self.make(ast.Tuple, holders, ast.Store())], values), *assignments]

    def _if(self, condition: ast.expr, body: list[ast.stmt]) -> ast.stmt:
        return self.make(ast.If, condition, body, [])

    def _for(self, name: str, values: ast.expr, body: list[ast.stmt]) -> ast.stmt:
        return self.make(ast.For, self._target(name), values, body, [])

    # Statements.

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        return node  # traced only if it is a macro, from its own source

    visit_ClassDef = visit_FunctionDef

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        value = self._read(self.visit(node.value))
        if len(node.targets) == 1:
            return self._assign(node.targets[0], value)
        shared = self._temporary()
        assignments = [part for target in node.targets for part in self._assign(target, self.load(shared))]
        return [self._set(shared, self.call("evaluate", value)), *assignments]

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if not isinstance(node.target, ast.Name):
            return self.generic_visit(node)
        value = self.make(ast.BinOp, self.load(node.target.id), node.op, self.visit(node.value))
        return self._assign(node.target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        if node.value:
            return self._assign(node.target, self._read(self.visit(node.value)))
        if not isinstance(node.target, ast.Name):
            return []
        annotation, previous = self.deferred(self.visit(node.annotation)), self._previous(node.target.id)
        return [self._set(node.target.id, self.call("declare", annotation, previous))]

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        branch, first = self._temporary(), len(self._assigned)
        rewritten = [self._set(branch, self.call("Branch", self.visit(node.test)))]
        rewritten.append(self._if(self.method(branch, "then"), self._block(node.body)))
        if node.orelse:
            otherwise = self._unbinding(branch, self._assigned[first:]) + self._block(node.orelse)
            rewritten.append(self._if(self.method(branch, "otherwise"), otherwise))
        rewritten.append(self.make(ast.Expr, self.method(branch, "end")))
        return rewritten + self._unbinding(branch, self._assigned[first:])

    def _unbinding(self, branch: str, names: list[str]) -> list[ast.stmt]:
        return [
            self._if(
                self.method(branch, "loses", self.constant(name)),
                [self.make(ast.Delete, [self.make(ast.Name, name, ast.Del())])],
            )
            for name in dict.fromkeys(names)
        ]

    def _refuse_else(self, node: ast.For | ast.While) -> None:
        if node.orelse:
            raise error("unsupported", "a loop in a kernel cannot have an 'else'", self._definition.span(node))

    def visit_For(self, node: ast.For) -> ast.stmt:
        self._refuse_else(node)
        value = self._temporary()
        body = self._assign(node.target, self.load(value), fresh=True) + self._block(node.body)
        return self._for(value, self.call("loop", self._loop_range(node.iter)), body)

    def _loop_range(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "range" and not node.keywords:
            return self.call("serial", *(self.visit(argument) for argument in node.args))
        return self.visit(node)

    def visit_While(self, node: ast.While) -> ast.stmt:
        self._refuse_else(node)
        repeats = self.call("repeat_while", self.deferred(self.visit(node.test)))
        return self._for(self._temporary(), repeats, self._block(node.body))

    def visit_With(self, node: ast.With) -> list[ast.stmt]:
        body = self._block(node.body)
        for item in reversed(node.items):
            value = self._temporary()
            names = self._assign(item.optional_vars, self.load(value), fresh=True) if item.optional_vars else []
            entered = ast.withitem(self.visit(item.context_expr), self._target(value))
            body = [self.make(ast.With, [entered], names + body)]
        return body

    def visit_Break(self, node: ast.Break) -> ast.stmt:
        return self._if(self.call("jump", self.constant("break")), [node])

    def visit_Continue(self, node: ast.Continue) -> ast.stmt:
        return self._if(self.call("jump", self.constant("continue")), [node])

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        node.value = node.value and self._read(self.visit(node.value))
        return self._if(self.call("returns"), [node])

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        message = self.visit(node.msg) if node.msg else self.constant(ast.unparse(node.test))
        return self.make(ast.Expr, self.call("check", self.visit(node.test), self.deferred(message)))

    # Expressions.

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        sides = [self.deferred(self._read(self.visit(side))) for side in (node.body, node.orelse)]
        return self.call("choose", self.visit(node.test), *sides)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        name = node.target.id
        self._assigned.append(name)
        self._has_named_expression = True
        node.value = self.call("bind", self.constant(name), self._read(self.visit(node.value)), self._previous(name))
        return node

    def deferred(self, value: ast.expr) -> ast.expr:
        if self._has_named_expression and any(isinstance(part, ast.NamedExpr) for part in ast.walk(value)):
            span = self._definition.span(cast(ast.stmt, self.place))
            raise error("unsupported", "':=' cannot stand where it may be skipped or repeated; assign first", span)
        return super().deferred(value)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        # T.if_then_else evaluates one side only, which matters where a side is an atomic or a macro.
        plain = len(node.args) == 3 and not any(isinstance(argument, ast.Starred) for argument in node.args)
        if plain and isinstance(node.func, ast.Attribute) and node.func.attr == "if_then_else":
            return self.call("if_then_else", node.args[0], self.deferred(node.args[1]), self.deferred(node.args[2]))
        return node
