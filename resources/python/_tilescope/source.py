"""A script's text, and the parts of it that parse."""

from __future__ import annotations

import ast
import dataclasses
import importlib.util
import io
import linecache
import re
import warnings
from collections.abc import Callable
from typing import Generic, TypeVar

_STARTS_STATEMENT = re.compile(r"(?!(else|elif|except|finally)\b)[^\s#)\]}]")
_MOST_ERRORS = 100  # a file with more is no Python, and each costs a parse
_DEFINES = re.compile(r"\s*(@|def |with |class )")

_Run = TypeVar("_Run")


@dataclasses.dataclass
class Source(Generic[_Run]):
    lines: list[str]  # those that do not parse are blank
    runs: list[_Run]  # top-level statements, split at each place that does not parse
    error: SyntaxError | None = None  # the first
    error_in_definition: bool = False


def decode(content: bytes, file: str) -> str:
    """As Python reads a file: by its byte-order mark or coding line, with any line endings."""
    try:
        return importlib.util.decode_source(content)
    except (UnicodeDecodeError, SyntaxError) as error:
        line = content.count(b"\n", 0, error.start) + 1 if isinstance(error, UnicodeDecodeError) else 1
        raise SyntaxError(f"the file is not in its declared encoding, or UTF-8: {error}", (file, line, 1, "")) from None


def _parse(lines: list[str], start: int, end: int, file: str) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse("\n" * start + "".join(lines[start:end]), file)
            compile(tree, file, "exec", dont_inherit=True)  # finds a stray `return` or `break`
    except SyntaxError as error:
        return error
    except ValueError as error:  # a null byte
        return SyntaxError(str(error), (file, start + 1, 1, ""))
    return tree


def _longest_run(lines: list[str], start: int, file: str) -> tuple[ast.Module, int]:
    """The statements from line `start` on that parse, and the line after them."""
    end = len(lines)
    while isinstance(parsed := _parse(lines, start, end, file), SyntaxError):
        limit = max(min(end - 1, (parsed.lineno or end) - 1), start)
        end = next((line for line in range(limit, start, -1) if _STARTS_STATEMENT.match(lines[line])), start)
    return parsed, end


def split(text: str, file: str, compile_run: Callable[[ast.Module, list[str]], _Run]) -> Source[_Run]:
    """`compile_run` gets statements, and the lines of the file."""
    lines = io.StringIO(text, newline=None).readlines()
    try:
        return Source(lines, [compile_run(ast.parse("".join(lines), file), lines)])
    except (SyntaxError, ValueError) as fault:  # the latter for a null byte
        error = fault if isinstance(fault, SyntaxError) else SyntaxError(str(fault), (file, 1, 1, ""))
    error.filename = file
    first, end = _longest_run(lines, 0, file)
    in_definition = bool(_DEFINES.match("".join(lines[end : end + 1])))
    kept, runs = lines[:end], [first]
    for _ in range(_MOST_ERRORS):
        if end == len(lines):
            break
        start = next((line for line in range(end + 1, len(lines)) if _STARTS_STATEMENT.match(lines[line])), len(lines))
        run, end = _longest_run(lines, start, file)
        kept += ["\n"] * (start - len(kept)) + lines[start:end]
        if run.body:
            runs.append(run)
    return Source(kept, [compile_run(run, kept) for run in runs], error, in_definition)


def register(file: str, lines: list[str]) -> None:
    """Tracers and tracebacks read these lines, whatever the file on disk holds."""
    linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
