"""The syntax tree of a function that is to be traced."""

from __future__ import annotations

import ast
import inspect
import linecache
import types
from typing import Any

from _tilescope.library import Span, error


class Definition:
    """A `def`, with the lines and columns that it has in its file."""

    def __init__(self, file: str, first_line: int, lines: list[str]) -> None:
        self.file = file
        self._text = "".join(lines).removeprefix("\ufeff").replace("\r\n", "\n")
        self.lines = dict(enumerate(self._text.split("\n"), first_line))
        self._node: ast.FunctionDef | None = self._parse()

    @property
    def node(self) -> ast.FunctionDef:
        self._node = self._node or self._parse()
        return self._node

    def take_node(self) -> ast.FunctionDef:
        """For a caller that will change the tree."""
        node, self._node = self.node, None
        return node

    def _parse(self) -> ast.FunctionDef:
        first_line = min(self.lines)
        # An indented definition parses under a header, which leaves its columns and its strings as they are.
        indented = self._text[0].isspace()
        header = "if True:" if indented else ""
        outermost: Any = ast.parse(header + "\n" * (first_line - 1) + self._text, self.file).body[0]
        node = outermost.body[0] if indented else outermost
        if not isinstance(node, ast.FunctionDef):
            raise error("unsupported", "a kernel or a macro must be defined with 'def'", Span(self.file, first_line, 1))
        return node

    def span(self, node: ast.stmt | ast.arg) -> Span:
        """Of a compound statement, its header."""
        before = self.lines[node.lineno].encode()[: node.col_offset]
        last = node.end_lineno or node.lineno
        if hasattr(node, "body"):
            header = [getattr(node, field, None) for field in ("test", "iter")]
            header += [item.context_expr for item in getattr(node, "items", ())]
            last = max([node.lineno, *(part.end_lineno for part in header if part)])
        return Span(self.file, node.lineno, len(before.decode()) + 1, last)


# By the identity of the code, which each entry keeps alive. Closures of one definition share their code.
_definitions: dict[int, tuple[types.CodeType, Definition]] = {}


def _by_indentation(lines: list[str]) -> list[str]:
    """The definition that they start with, unless a string or a bracket in it reaches as far left as its `def`."""
    header = next((number for number, line in enumerate(lines) if line.lstrip().startswith("def ")), len(lines))
    margin = len(lines[0]) - len(lines[0].lstrip())
    for number in range(header + 1, len(lines)):
        text = lines[number].lstrip()
        if text and text[0] not in "#)" and len(lines[number]) - len(text) <= margin:
            return lines[:number]
    return lines


def definition_of(function: Any) -> Definition:
    code = function.__code__
    if id(code) not in _definitions:
        file, first_line = code.co_filename, code.co_firstlineno
        lines = linecache.getlines(file, function.__globals__)[first_line - 1 :]
        if not lines:
            raise error("unsupported", f"the source of '{function.__name__}' is not in a file, so it cannot be traced")
        try:
            definition = Definition(file, first_line, _by_indentation(lines))
        except SyntaxError:
            definition = Definition(file, first_line, inspect.getblock(lines))  # exact, but slower than the tracing
        _definitions[id(code)] = code, definition
    return _definitions[id(code)][1]


def closure_of(function: Any) -> dict[str, Any]:
    """Without the names that are bound only later, such as the function's own."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}
