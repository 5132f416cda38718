"""Rewrites a function so that its statements call `statements`, which decides between Python and run time."""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import linecache
import types
from collections.abc import Callable
from typing import Any

from _tilescope.library import Span, error

_RUNTIME = "__statements__"


class Source:
    """A function's syntax tree, with the lines and columns that it has in its file."""

    def __init__(self, file: str, first_line: int, text: str) -> None:
        self.file = file
        self._first_line = first_line
        self._lines = text.split("\n")
        self._text = text
        self.node = self._parse()

    def _parse(self) -> ast.FunctionDef:
        file, first_line, text = self.file, self._first_line, self._text
        # An indented definition parses under a header, which leaves its columns and its strings as they are.
        indented = text[0].isspace()
        header = "if True:" if indented else ""
        module = ast.parse(header + "\n" * (first_line - 1) + text, file)
        node = module.body[0].body[0] if indented else module.body[0]  # type: ignore[attr-defined]
        if not isinstance(node, ast.FunctionDef):
            raise error("unsupported", "a kernel or a macro must be defined with 'def'", Span(file, first_line, 1))
        return node

    def span(self, node: ast.stmt | ast.arg) -> Span:
        """Of a compound statement, its header."""
        before = self._lines[node.lineno - self._first_line].encode()[: node.col_offset]
        last = node.end_lineno or node.lineno
        if hasattr(node, "body"):
            header = [getattr(node, field, None) for field in ("test", "iter")]
            header += [item.context_expr for item in getattr(node, "items", ())]
            last = max([node.lineno, *(part.end_lineno for part in header if part)])
        return Span(self.file, node.lineno, len(before.decode()) + 1, last)

    @functools.cached_property
    def traced_code(self) -> Callable[[tuple[str, ...]], types.CodeType]:
        """The rewritten function's code, given the names of the original's free variables."""
        node = _Rewriter(self).rewrite_function(self._parse())

        @functools.cache
        def compile_with(free_names: tuple[str, ...]) -> types.CodeType:
            module = ast.parse(f"def outer({', '.join((_RUNTIME, *free_names))}): pass")
            module.body[0].body = [node]  # type: ignore[attr-defined]
            outer = _inner_code(compile(ast.fix_missing_locations(module), self.file, "exec", dont_inherit=True))
            return _inner_code(outer).replace(co_name=self.node.name)

        return compile_with


def _inner_code(code: types.CodeType) -> types.CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, types.CodeType))


# By the identity of the code, which each entry keeps alive. Closures of one definition share their code.
_sources: dict[int, tuple[types.CodeType, Source]] = {}


def _by_indentation(lines: list[str]) -> list[str]:
    """The definition that they start with, unless a string or a bracket in it reaches as far left as its `def`."""
    header = next((number for number, line in enumerate(lines) if line.lstrip().startswith("def ")), len(lines))
    margin = len(lines[0]) - len(lines[0].lstrip())
    for number in range(header + 1, len(lines)):
        text = lines[number].lstrip()
        if text and text[0] not in "#)" and len(lines[number]) - len(text) <= margin:
            return lines[:number]
    return lines


def _source_from(code: types.CodeType, lines: list[str]) -> Source:
    def source(block: list[str]) -> Source:
        text = "".join(block).removeprefix("\ufeff").replace("\r\n", "\n")
        return Source(code.co_filename, code.co_firstlineno, text)

    try:
        return source(_by_indentation(lines))
    except SyntaxError:
        return source(inspect.getblock(lines))  # exact, but slower than the tracing itself


def source_of(function: Any) -> Source:
    code = function.__code__
    if id(code) not in _sources:
        lines = linecache.getlines(code.co_filename, function.__globals__)[code.co_firstlineno - 1 :]
        if not lines:
            raise error("unsupported", f"the source of '{function.__name__}' is not in a file, so it cannot be traced")
        _sources[id(code)] = code, _source_from(code, lines)
    return _sources[id(code)][1]


def traced_version(function: Any, runtime: types.ModuleType) -> Callable[..., Any]:
    """`function` rewritten, with the same globals, closure and defaults."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    code = source_of(function).traced_code(tuple(cells))
    cells[_RUNTIME] = types.CellType(runtime)
    closure = tuple(cells[name] for name in code.co_freevars)
    traced = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    traced.__kwdefaults__ = function.__kwdefaults__
    return traced


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _method(owner: str, name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(_load(owner), name, ast.Load()), list(arguments), [])


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return _method(_RUNTIME, name, *arguments)


def _deferred(value: ast.expr) -> ast.expr:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), value)


def _set(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _read(value: ast.expr) -> ast.expr:
    """A bare name that holds a mutable variable stands for its value, not for the variable."""
    if isinstance(value, ast.Tuple):
        return ast.Tuple([_read(item) for item in value.elts], ast.Load())
    return _call("read", value) if isinstance(value, ast.Name) else value


class _Rewriter(ast.NodeTransformer):
    def __init__(self, source: Source) -> None:
        self._source = source
        self._temporaries = 0

    def rewrite_function(self, node: ast.FunctionDef) -> ast.FunctionDef:
        for argument in ast.walk(node.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        node.args.defaults = []
        node.args.kw_defaults = [None] * len(node.args.kwonlyargs)
        node.name, node.decorator_list, node.returns = "__traced__", [], None
        node.body = self._block(node.body)
        return node

    def _temporary(self) -> str:
        self._temporaries += 1
        return f"__temporary{self._temporaries}__"

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        block: list[ast.stmt] = []
        for statement in statements:
            span = ast.Constant(tuple(self._source.span(statement)))  # type: ignore[arg-type]
            rewritten = self.visit(statement)
            parts = [ast.Expr(_call("at", span)), *(rewritten if isinstance(rewritten, list) else [rewritten])]
            block += [ast.copy_location(part, statement) for part in parts]
        return block

    def _assign(self, target: ast.expr, value: ast.expr) -> list[ast.stmt]:
        if isinstance(target, ast.Name):
            return [_set(target.id, _call("bind", ast.Constant(target.id), value, _deferred(_load(target.id))))]
        if not isinstance(target, (ast.Tuple, ast.List)):
            return [ast.Assign([self.visit(target)], value)]
        holders: list[ast.expr] = []
        assignments: list[ast.stmt] = []
        for item in target.elts:
            holder = ast.Name(self._temporary(), ast.Store())
            starred = isinstance(item, ast.Starred)
            holders.append(ast.Starred(holder, ast.Store()) if starred else holder)
            assignments += self._assign(item.value if isinstance(item, ast.Starred) else item, _load(holder.id))
        return [ast.Assign([ast.Tuple(holders, ast.Store())], _call("unpack", value)), *assignments]

    # Statements.

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        return node  # traced only if it is a macro, from its own source

    visit_ClassDef = visit_FunctionDef

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        value = _read(self.visit(node.value))
        if len(node.targets) == 1:
            return self._assign(node.targets[0], value)
        shared = self._temporary()
        statements = [_set(shared, _call("evaluate", value))]
        return statements + [part for target in node.targets for part in self._assign(target, _load(shared))]

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if not isinstance(node.target, ast.Name):
            return self.generic_visit(node)
        return self._assign(node.target, ast.BinOp(_load(node.target.id), node.op, self.visit(node.value)))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> list[ast.stmt]:
        if node.value:
            return self._assign(node.target, _read(self.visit(node.value)))
        if not isinstance(node.target, ast.Name):
            return []
        name = node.target.id
        annotation = _deferred(self.visit(node.annotation))
        return [_set(name, _call("declare", ast.Constant(name), annotation, _deferred(_load(name))))]

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        branch = self._temporary()
        statements = [_set(branch, _call("Branch", self.visit(node.test)))]
        statements.append(ast.If(_method(branch, "then"), self._block(node.body), []))
        if node.orelse:
            statements.append(ast.If(_method(branch, "otherwise"), self._block(node.orelse), []))
        return [*statements, ast.Expr(_method(branch, "end"))]

    def _refuse_else(self, node: ast.For | ast.While) -> None:
        if node.orelse:
            raise error("unsupported", "a loop in a kernel cannot have an 'else'", self._source.span(node))

    def visit_For(self, node: ast.For) -> ast.stmt:
        self._refuse_else(node)
        value = self._temporary()
        body = self._assign(node.target, _load(value)) + self._block(node.body)
        return ast.For(ast.Name(value, ast.Store()), _call("loop", self._loop_range(node.iter)), body, [])

    def _loop_range(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "range":
            return _call("serial", *(self.visit(argument) for argument in node.args))
        return self.visit(node)

    def visit_While(self, node: ast.While) -> ast.stmt:
        self._refuse_else(node)
        repeats = _call("repeat_while", _deferred(self.visit(node.test)))
        return ast.For(ast.Name(self._temporary(), ast.Store()), repeats, self._block(node.body), [])

    def visit_With(self, node: ast.With) -> list[ast.stmt]:
        body = self._block(node.body)
        for item in reversed(node.items):
            value = ast.Name(self._temporary(), ast.Store())
            names = self._assign(item.optional_vars, _load(value.id)) if item.optional_vars else []
            body = [ast.With([ast.withitem(self.visit(item.context_expr), value)], names + body)]
        return body

    def visit_Break(self, node: ast.Break) -> ast.stmt:
        return ast.If(_call("jump", ast.Constant("break")), [node], [])

    def visit_Continue(self, node: ast.Continue) -> ast.stmt:
        return ast.If(_call("jump", ast.Constant("continue")), [node], [])

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        value = _read(self.visit(node.value)) if node.value else None
        return ast.If(_call("returns"), [ast.Return(value)], [])

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        message = self.visit(node.msg) if node.msg else ast.Constant(ast.unparse(node.test))
        return ast.Expr(_call("check", self.visit(node.test), _deferred(message)))

    # Expressions.

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        name = "both" if isinstance(node.op, ast.And) else "either"
        values = [self.visit(value) for value in node.values]
        return functools.reduce(lambda left, right: _call(name, left, _deferred(right)), values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return _call("negate", self.visit(node.operand)) if isinstance(node.op, ast.Not) else self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) == 1:
            return self.generic_visit(node)
        operands = [node.left, *node.comparators]
        pairs: list[ast.expr] = [
            ast.Compare(copy.deepcopy(operands[i]), [operator], [copy.deepcopy(operands[i + 1])])
            for i, operator in enumerate(node.ops)
        ]
        return self.visit(ast.BoolOp(ast.And(), pairs))

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        sides = [_deferred(_read(self.visit(side))) for side in (node.body, node.orelse)]
        return _call("choose", self.visit(node.test), *sides)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        # T.if_then_else evaluates one side only, which matters where a side is an atomic or a macro.
        plain = len(node.args) == 3 and not any(isinstance(argument, ast.Starred) for argument in node.args)
        if plain and isinstance(node.func, ast.Attribute) and node.func.attr == "if_then_else":
            return _call("if_then_else", node.args[0], _deferred(node.args[1]), _deferred(node.args[2]))
        return node
