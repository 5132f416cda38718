"""The functions of a file that make kernels: listing them, and calling one with arguments given as text."""

from __future__ import annotations

import ast
import inspect
from typing import Any

_MAKES_KERNEL = {"Kernel", "prim_func", "script", "script_module"}


class WrongCall(Exception):
    """The user's --kernel or --arg does not fit the file."""


def _names_in(node: ast.AST) -> set[str]:
    return {getattr(part, "attr", None) or getattr(part, "id", "") for part in ast.walk(node)}


def _is_factory(function: ast.FunctionDef) -> bool:
    decorators = {name for decorator in function.decorator_list for name in _names_in(decorator)}
    if decorators & {"prim_func", "macro", "script"} or function.name.startswith("test_"):
        return False
    return "jit" in decorators or any(_names_in(statement) & _MAKES_KERNEL for statement in function.body)


def _parameters(function: ast.FunctionDef) -> list[list[str]]:
    """Each name with its default. The tensors of an eager kernel give way to the sizes that it declares."""
    arguments = function.args
    positional = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults + arguments.kw_defaults
    typed = [node for node in function.body if isinstance(node, ast.AnnAssign) and node.value is None]
    run_time = {getattr(node.target, "id", "") for node in typed}
    parameters = []
    for argument, default in zip(positional + arguments.kwonlyargs, defaults, strict=True):
        is_tensor = argument.annotation and _names_in(argument.annotation) & {"Tensor", "StridedTensor", "ptr"}
        if argument.arg not in run_time and not is_tensor:
            parameters.append([argument.arg, ast.unparse(default) if default else ""])
    for node in ast.walk(function):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "const" and node.args:
            names = getattr(node.args[0], "value", None)
            parameters += [[name, ""] for name in names.replace(",", " ").split()] if isinstance(names, str) else []
    return parameters


def find(statements: list[ast.stmt]) -> list[dict[str, Any]]:
    functions = [node for node in statements if isinstance(node, ast.FunctionDef) and _is_factory(node)]
    return [
        {"name": node.name, "line": node.lineno, "end_line": node.end_lineno, "parameters": _parameters(node)}
        for node in functions
    ]


def _value(text: str, namespace: dict[str, Any]) -> Any:
    """A Python expression in the file's own names. A bare word that is not one, such as float16, is a string."""
    try:
        value = eval(text, dict(namespace))
    except (NameError, SyntaxError):
        return {"true": True, "false": False}.get(text, text)
    return text if text in ("float", "int", "bool") else value


def call(factory: dict[str, Any], arguments: list[list[str]], namespace: dict[str, Any]) -> object:
    name, defaults = factory["name"], dict(factory["parameters"])
    values = {key: _value(text, namespace) for key, text in arguments}
    function = namespace[name]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in _signature(function).parameters.values())
    if unknown := [key for key in values if key not in defaults and not takes_any]:
        raise WrongCall(f"{name} has no parameter '{unknown[0]}'; it takes {', '.join(defaults) or 'none'}")
    missing = [key for key, default in defaults.items() if not default and key not in values]
    if missing and not hasattr(function, "configs"):  # an autotuner supplies some by itself
        raise WrongCall(f"{name} needs " + " ".join(f"--arg {key}=VALUE" for key in missing))
    made = function.compile(**values) if hasattr(function, "compile") else function(**values)
    return made.build() if hasattr(made, "build") else made  # a Hidet script module has to be built


def _signature(function: Any) -> inspect.Signature:
    return getattr(function, "signature", None) or inspect.signature(function)


def remember_arguments(factories: list[dict[str, Any]], file: str, frames: Any) -> None:
    """Takes as each parameter's value what the factory among `frames` was called with."""
    by_name = {factory["name"]: factory for factory in factories}
    for frame in frames:
        factory = by_name.get(frame.f_code.co_name)
        if factory and frame.f_code.co_filename == file and not factory.get("seen"):
            factory["seen"] = True
            for parameter in factory["parameters"]:
                parameter[1] = _as_text(frame.f_locals.get(parameter[0], ...)) or parameter[1]


def _as_text(value: Any) -> str:
    if isinstance(value, str):  # dtypes are strings too
        return repr("".join(value))
    return repr(value) if value is None or type(value) in (int, float, bool, tuple, list) else ""
