"""Watches a script check its kernels' results, outside `run`.

A check is a comparison function of torch, NumPy or a stand-in, or an `assert` that is about values. It speaks for
the kernels called since the check before it. Once a call has been skipped, its results mean nothing, and checks
pass unseen so that the script goes on to its other kernels.
"""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import linecache
import math
import re
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from _tilescope import frames, imports, library, parent, tensors

__tracebackhide__ = True

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Node = TypeVar("_Node", bound=ast.AST)

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_NOT_RUN, _PASSED, _FAILED = range(3)  # as OwnCheck in app/session/load/script.h
_LARGEST_EXPECTED_BYTES = 64 << 20  # a larger tensor is sent only if it is needed to explain or to judge
_ABOUT_SHAPES = re.compile(
    r"\.(shape|dtype|device|ndim|is_cuda)\b|\b(size|dim|stride|numel|is_contiguous|is_available|len|isinstance)\("
    r"|\b(in|is)\b|%"
)
_ABOUT_VALUES = re.compile(r"[(\[]|\d\.\d|\de-\d|tol|eps|thresh|diff|err|sim|ok\b|pass|match|close|correct", re.I)


class _Result(NamedTuple):
    """A tensor that a kernel wrote."""

    kernel: int
    call: int | None  # among the recorded ones
    argument: int
    shape: tuple[int, ...]
    place: tuple[int, tuple[int, ...]]  # address and strides
    sample: list[float]


results_are_real = True
code_is_real = True  # false once the script has read the code of a kernel that was not compiled
_reference_is_lost = False
_kernels: set[int] = set()
_results: list[_Result] = []
_checked = False
_other_asserts: set[tuple[str, int]] = set()
_thread = threading.local()


def forget_calls() -> None:
    """Between two tests."""
    global results_are_real, _reference_is_lost
    results_are_real, _reference_is_lost = True, False
    _kernels.clear()
    _results.clear()


def lose_reference() -> None:
    global _reference_is_lost
    _reference_is_lost = True


def checks_count() -> bool:
    return results_are_real and not _reference_is_lost


def called(kernel: int, recorded_as: int | None, written: dict[int, Any], executed: bool) -> None:
    global results_are_real, _checked
    if _checked:
        _kernels.clear()
        _checked = False
    _kernels.add(kernel)
    had_real_inputs, results_are_real = results_are_real, results_are_real and executed
    if parent.mode != "record":
        return
    if not executed:
        _report({kernel}, _NOT_RUN, "the script's calls take too long on the simulator (see --budget)")
    if not had_real_inputs:
        _results.clear()  # the script's reference is no longer about what the kernels are given
    elif recorded_as is not None:
        for argument, tensor in written.items():
            identity = tuple(tensor.shape), _place_of(tensor), tensors.sample(tensor)
            _results.append(_Result(kernel, recorded_as, argument, *identity))


def _place_of(tensor: Any) -> tuple[int, tuple[int, ...]]:
    return tensors.address(tensor), tensors.strides(tensor)


def stopped(error: BaseException) -> bool:
    """For an exception that ended the script or a test. Returns whether a verdict accounts for it."""
    span = frames.span_of(error)
    if vars(error).get("reported"):
        return True
    if not isinstance(error, AssertionError) or not _kernels or (span.file, span.line) in _other_asserts:
        return False
    if checks_count():
        _report(_kernels, _FAILED, _describe(span, error))
    return True


def _describe(span: library.Span, problem: object) -> str:
    text = "; ".join(line.strip() for line in str(problem).splitlines()[:6] if line.strip())
    return f"line {span.line}: {text[:400] or linecache.getline(span.file, span.line).strip()}"


def _report(kernels: set[int], outcome: int, detail: str = "") -> None:
    for kernel in kernels:
        parent.send("check", kernel=kernel, outcome=outcome, detail=detail)


def _passed() -> None:
    global _checked
    _checked = True
    if checks_count():
        _report(_kernels, _PASSED)


def _find_result(operands: list[Any]) -> tuple[_Result, Any] | None:
    """The kernel's result that one operand is a copy of, and the other operand."""
    if len(operands) != 2 or not all(map(tensors.is_tensor, operands)) or operands[0].shape != operands[1].shape:
        return None
    candidates = [result for result in _results if result.shape == operands[0].shape and result.kernel in _kernels]
    matches = []
    for actual, expected in (operands, operands[::-1]) if candidates else ():
        sample = repr(tensors.sample(actual))  # as text, so that NaN equals NaN
        for result in reversed(candidates):
            is_itself = result.place == _place_of(actual)
            # A copy is known by its values alone, and many a tensor is all zeros where we look.
            is_distinctive = results_are_real and len(set(map(repr, result.sample))) > 2
            if repr(result.sample) == sample and (is_itself or is_distinctive):
                matches.append((is_itself, result, expected))
    return max(matches, key=lambda match: match[0])[1:] if matches else None


def _send_expected(result: _Result, expected: Any, tolerances: dict[str, Any], needed: bool) -> None:
    _results.remove(result)
    if not re.fullmatch(r"bool|u?int\d+|b?float(16|32|64)|float8_e(4m3fn|5m2)", tensors.dtype_name(expected)):
        return
    if expected.nbytes and (needed or expected.nbytes <= _LARGEST_EXPECTED_BYTES):
        values = tensors.contiguous_on_host(expected)
        where = {"kernel": result.kernel, "call": result.call, "argument": result.argument}
        parent.send("expected", tensors.address(values), tensor=tensors.describe(values), **where, **tolerances)


def _bound_arguments(function: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> dict[str, Any]:
    try:
        bound = inspect.signature(function).bind(*arguments, **options)
    except (ValueError, TypeError):  # torch's built-in functions have no signature
        return {**dict(zip(("actual", "expected", "rtol", "atol"), arguments, strict=False)), **options}
    bound.apply_defaults()
    return bound.arguments


def _judge(function: Callable[..., Any], arguments: Any, options: dict[str, Any], problem: object) -> set[int]:
    """Sends what a result was compared with. Returns the kernels that a failure would be blamed on."""
    bound = _bound_arguments(function, arguments, options)
    found = _find_result([tensors.unwrap(value) for value in list(bound.values())[:2]])
    if found is None:
        return _kernels
    stated = {name: bound.get(name) for name in ("rtol", "atol")}
    tolerances = {name: x if isinstance(x, (int, float)) and math.isfinite(x) else 0 for name, x in stated.items()}
    _send_expected(*found, tolerances, needed=problem is not None or not results_are_real)
    return {found[0].kernel}


def _watched(function: Callable[..., Any], skipped_answer: Any) -> Callable[..., Any]:
    @functools.wraps(function)
    def compare(*arguments: Any, **options: Any) -> Any:
        from_script = frames.is_scripts(sys._getframe(1).f_code.co_filename)
        if (checks_count() and not _kernels) or not from_script or getattr(_thread, "comparing", False):
            return function(*arguments, **options)
        if not checks_count():
            if not _reference_is_lost:
                _judge(function, arguments, options, None)
            return skipped_answer
        _thread.comparing = True
        try:
            answer = function(*arguments, **options)
        except AssertionError as error:
            vars(error)["reported"] = True
            _report(_judge(function, arguments, options, error), _FAILED, _describe(frames.current_span(), error))
            raise
        finally:
            _thread.comparing = False
        span = frames.current_span()
        if answer is None or bool(answer):
            _judge(function, arguments, options, None)
            _passed()
        elif not re.search(r"assert\s+not\b", linecache.getline(span.file, span.line)):
            _report(_judge(function, arguments, options, answer), _FAILED, _describe(span, ""))
        return answer

    return compare


def comparison(function: _Function) -> _Function:
    """Marks `function(actual, expected, ...)`, which raises AssertionError on a mismatch, as a script's check."""
    return cast(_Function, _watched(function, None))


def _watch(owner: Any, raising: tuple[str, ...], answering: tuple[str, ...] = ()) -> None:
    for name in raising + answering:
        if hasattr(owner, name):
            setattr(owner, name, _watched(getattr(owner, name), True if name in answering else None))


def _watch_torch(torch: Any) -> None:
    _watch(torch.testing, ("assert_close", "assert_allclose"))
    _watch(torch, (), ("allclose", "equal"))
    _watch(torch.Tensor, (), ("allclose", "equal"))


def _excused(node: ast.Assert, condition: str) -> ast.Assert:
    excuse = ast.parse(condition, mode="eval").body
    for part in ast.walk(excuse):
        ast.copy_location(part, node)
    node.test = ast.copy_location(ast.BoolOp(ast.Or(), [node.test, excuse]), node.test)
    return node


def _watched_assert(node: ast.Assert, file: str) -> ast.stmt:
    test = ast.unparse(node.test)
    if test == "False":
        return node
    if _ABOUT_SHAPES.search(test) or not _ABOUT_VALUES.search(test):
        _other_asserts.update((file, line) for line in range(node.lineno, (node.end_lineno or 0) + 1))
        return _excused(node, "not __own_check__.code_is_real")
    guarded = cast(ast.If, ast.parse("if __own_check__.checks_count(): __own_check__._passed()").body[0])
    for part in ast.walk(guarded):
        ast.copy_location(part, node)
    guarded.body.insert(0, _excused(node, "not __own_check__.checks_count()"))  # the test may itself call a kernel
    return guarded


def watch_asserts(node: _Node, file: str) -> _Node:
    """Changes the tree. It goes through blocks only, since no expression holds a statement."""
    for field in _BLOCKS:
        if block := getattr(node, field, None):
            block[:] = [
                _watched_assert(part, file) if isinstance(part, ast.Assert) else watch_asserts(part, file)
                for part in block
            ]
    return node


def install() -> None:
    vars(builtins)["__own_check__"] = sys.modules[__name__]
    asserts = ("assert_allclose", "assert_array_equal", "assert_equal", "assert_array_almost_equal")
    imports.when_imported("torch", _watch_torch)
    imports.when_imported("numpy", lambda numpy: _watch(numpy, (), ("allclose", "array_equal")))
    imports.when_imported("numpy.testing", lambda testing: _watch(testing, (*asserts, "assert_almost_equal")))
