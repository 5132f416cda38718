"""The functions of a file that make kernels: listing them, and calling one with arguments given as text."""

from __future__ import annotations

import ast
import dataclasses
import re
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from _tilescope.dtype import DType

_DTYPE = re.compile(r"(u?int|b?float)\d+(_\w+)?")
_WORD = re.compile(r"[\w./-]+")
_NO_FACTORY = {"prim_func", "macro", "script", "triton", "numba", "jax"}
_MAKES_KERNEL = {"Kernel", "jit", "prim_func", "script", "script_module"}

dtype_named: Callable[[str], Any] = DType  # the real TileLang wants its own


class WrongCall(Exception):
    """The user's --kernel or --arg does not fit the file."""


@dataclasses.dataclass
class Factory:
    name: str
    line: int
    end_line: int
    parameters: dict[str, str]  # each with its default, or what the script passed, as text; or else empty
    steps: list[list[str]]  # the parameters of the function, and of the one that it returns
    functions: list[str]  # the names of those
    takes_any: bool
    was_called: bool = False

    def for_parent(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "line": self.line,
            "end_line": self.end_line,
            "parameters": [*self.parameters.items()],
        }


def _name_of(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _names_in(node: ast.AST) -> set[str]:
    return {_name_of(part) for part in ast.walk(node)}


def _text_of(statement: ast.stmt, lines: list[str]) -> str:
    """Searching it first spares most walks of a tree, which are slow."""
    return "".join(lines[statement.lineno - 1 : statement.end_lineno])


def _is_factory(function: ast.FunctionDef, lines: list[str]) -> bool:
    decorators = {name for decorator in function.decorator_list for name in _names_in(decorator)}
    if decorators & _NO_FACTORY or function.name.startswith("test_"):
        return False
    if "jit" in decorators:
        return True
    text = _text_of(function, lines)
    parts = (part for statement in function.body for part in ast.walk(statement))
    return any(name in text for name in _MAKES_KERNEL) and any(_name_of(part) in _MAKES_KERNEL for part in parts)


def _parameters(function: ast.FunctionDef, lines: list[str]) -> dict[str, str]:
    """Each name with its default. The tensors of an eager kernel give way to the sizes that it declares."""
    arguments = function.args
    positional = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    typed = [node for node in function.body if isinstance(node, ast.AnnAssign) and node.value is None]
    run_time = {getattr(node.target, "id", "") for node in typed}
    parameters = {}
    for argument, default in zip(positional + arguments.kwonlyargs, defaults, strict=True):
        is_tensor = argument.annotation and _names_in(argument.annotation) & {"Tensor", "StridedTensor", "ptr"}
        if argument.arg not in run_time and not is_tensor:
            parameters[argument.arg] = ast.unparse(default) if default else ""
    own = [statement for statement in function.body if not isinstance(statement, ast.FunctionDef)]
    for node in (node for statement in own if "const" in _text_of(statement, lines) for node in ast.walk(statement)):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "const" and node.args:
            names = getattr(node.args[0], "value", None)
            parameters |= dict.fromkeys(names.replace(",", " ").split() if isinstance(names, str) else [], "")
    return parameters


def _returned_jit(function: ast.FunctionDef) -> ast.FunctionDef | None:
    """Libraries often take the problem's sizes in one function, which returns another that takes the tiles."""
    returned = {getattr(node.value, "id", "") for node in function.body if isinstance(node, ast.Return)}
    inner = (node for node in function.body if isinstance(node, ast.FunctionDef) and node.name in returned)
    return next((node for node in inner if any("jit" in _names_in(mark) for mark in node.decorator_list)), None)


def _describe(function: ast.FunctionDef, lines: list[str]) -> Factory:
    functions = [each for each in (function, _returned_jit(function)) if each]
    steps = [_parameters(each, lines) for each in functions]
    return Factory(
        function.name,
        function.lineno,
        function.end_lineno or function.lineno,
        parameters={name: default for step in steps for name, default in step.items()},
        steps=[list(step) for step in steps],
        functions=[each.name for each in functions],
        takes_any=function.args.kwarg is not None,
    )


def find(statements: list[ast.stmt], lines: list[str]) -> list[Factory]:
    functions = [node for node in statements if isinstance(node, ast.FunctionDef)]
    return [_describe(function, lines) for function in functions if _is_factory(function, lines)]


def _value(text: str, namespace: dict[str, Any]) -> Any:
    """A Python expression in the file's own names. A bare word that is not one is a dtype or a string."""
    try:
        value = text if text in ("float", "int", "bool") else eval(text, dict(namespace))
    except Exception as error:
        if not isinstance(error, SyntaxError) and not (isinstance(error, NameError) and _WORD.fullmatch(text)):
            raise WrongCall(f"cannot evaluate {text}: {error}") from None
        value = {"true": True, "false": False}.get(text, text)
    return dtype_named(value) if isinstance(value, str) and _DTYPE.fullmatch(value) else value


def call(factory: Factory, arguments: list[list[str]], namespace: dict[str, Any]) -> object:
    name, defaults = factory.name, factory.parameters
    values = {key: _value(text, namespace) for key, text in arguments}
    made = namespace[name]
    unknown = {key: value for key, value in values.items() if key not in defaults}
    if unknown and not factory.takes_any:
        raise WrongCall(f"{name} has no parameter '{min(unknown)}'; it takes {', '.join(defaults) or 'none'}")
    missing = [key for key, default in defaults.items() if not default and key not in values]
    if missing and not hasattr(made, "configs"):  # an autotuner supplies some by itself
        raise WrongCall(f"{name} needs " + " ".join(f"--arg {key}=VALUE" for key in missing))
    for step in factory.steps:
        made = getattr(made, "compile", made)(**unknown, **{key: values[key] for key in step if key in values})
        unknown = {}
    return made.build() if hasattr(made, "build") else made  # a Hidet script module has to be built


def remember_arguments(factories: list[Factory], file: str, frames: Iterable[FrameType]) -> None:
    """Takes as each parameter's value what the factory among `frames` was first called with."""
    for frame in frames:
        for factory in factories:
            named = frame.f_code.co_filename == file and frame.f_code.co_name in factory.functions
            # Python finds a frame's line by walking its code, which for a whole module is long.
            if named and factory.line <= frame.f_lineno <= factory.end_line and not factory.was_called:
                factory.was_called = True
                for name, default in factory.parameters.items():
                    factory.parameters[name] = _as_text(frame.f_locals.get(name, ...)) or default


def _as_text(value: Any) -> str:
    if isinstance(value, str):  # dtypes are strings too
        return repr("".join(value))
    return repr(value) if value is None or type(value) in (int, float, bool, tuple, list) else ""
