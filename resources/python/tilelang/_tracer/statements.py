"""What the statements of a rewritten function call. On Python values each acts as Python would."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from _tilescope import ir
from _tilescope.library import Span, error

from .trace import Loop, SignatureKnown, TensorType, Undeclared, Variable, current, folded

Deferred = Callable[[], Any]


def _is_traced(value: Any) -> bool:
    return isinstance(value, ir.Expr) and value.value is None


def _held(previous: Deferred | None) -> Any:
    try:
        return previous and previous()
    except NameError:
        return None


def at(span: tuple[str, int, int, int]) -> None:
    current().span = Span(*span)


def read(value: Any) -> Any:
    return value.element if isinstance(value, Variable) else value


def evaluate(value: Any) -> Any:
    """Fixes the value of an expression here, so that later stores do not change it."""
    return current().let("_", value) if _is_traced(value) and not isinstance(value, Variable) else value


def unpack(value: Any) -> list[Any]:
    return [evaluate(item) for item in ([value] if isinstance(value, ir.Expr) else value)]


def unpack_to_store(value: Any) -> list[Any]:
    """Slices are read here too, since a store may change them."""
    items = unpack(value)
    return [evaluate(item.astype(item.dtype)) if _is_traced(item) and item.kind == "region" else item for item in items]


def bind(name: str, value: Any, previous: Deferred | None = None) -> Any:
    """What `name` stands for after `name = value`. `previous` gives what it has stood for so far."""
    trace = current()
    if isinstance(value, (Variable, ir.Buffer)):
        buffer = value.buffer if isinstance(value, Variable) else value
        if buffer:
            trace.name(buffer, name)
        return value
    held = _held(previous)
    if isinstance(held, Variable) and held.scope in trace.scopes and (ir.is_number(value) or ir.is_array_scalar(value)):
        trace.store(held, value)
        return held
    if isinstance(value, TensorType) and value.is_output:
        return trace.declare_output(name, value)
    if isinstance(value, Loop) and value.index is not None:
        value = value.index
    if not isinstance(value, ir.Expr):
        return value
    # Outside a kernel a size keeps its identity, by which an eager function finds it in its tensors' shapes.
    return value if value.kind == "variable" and not trace.launch else folded(trace.let(name, value))


def declare(annotation: Deferred, previous: Deferred) -> Any:
    """`name: annotation`, which gives a parameter its type."""
    trace = current()
    held = _held(previous)
    if not isinstance(held, Undeclared):
        return held
    declared = trace.declare_parameter(held.name, annotation())
    if trace.probing and not any(isinstance(parameter, Undeclared) for parameter in trace.parameters.values()):
        raise SignatureKnown
    return declared


@contextlib.contextmanager
def _at_run_time(block: contextlib.AbstractContextManager[Any]) -> Iterator[Any]:
    trace = current()
    with block as value:
        trace.control_depth += 1
        yield value
        trace.control_depth -= 1


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, ir.Expr) and isinstance(second, ir.Expr):
        first, second = (value if value.source is None else value.source for value in (first, second))
    return first is second


class Branch:
    """An `if`. On a traced condition Python runs both sides, and each is recorded."""

    def __init__(self, condition: Any) -> None:
        if isinstance(condition, ir.Buffer):
            raise error("type", f"the buffer '{condition.name}' is not a condition; index it")
        self._block = _at_run_time(current().if_(condition)) if _is_traced(condition) else None
        self._taken = self._block is not None or bool(condition)
        self._names: list[dict[str, Any]] = []  # the function's, at the start and after each side

    def _note_names(self) -> None:
        self._names.append(dict(sys._getframe(2).f_locals))

    def then(self) -> bool:
        if self._block:
            self._note_names()
            self._block.__enter__()
        return self._taken

    def otherwise(self) -> bool:
        if self._block:
            self._note_names()
            current().else_()
        return self._block is not None or not self._taken

    def end(self) -> None:
        if self._block:
            self._note_names()
            self._block.__exit__(None, None, None)

    def loses(self, name: str) -> bool:
        """After a side: whether the value or buffer that `name` stands for would now depend on the condition."""
        if not self._block or not isinstance(value := self._names[-1].get(name), (ir.Expr, ir.Buffer)):
            return False
        lost = not all(_is_same(value, names.get(name, value)) for names in self._names)
        if lost:
            current().lost_names.add(name)
        return lost


def serial(start: Any, stop: Any = None, step: Any = None, kind: str = "serial", **attributes: Any) -> Loop:
    start, stop = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    return Loop(lambda: current().loop(start, stop, step, kind, **attributes), (start, stop, step))


def _run_time_loop(block: contextlib.AbstractContextManager[Any]) -> Iterator[Any]:
    trace = current()
    trace.loops.append(None)
    with _at_run_time(block) as value:
        yield value
    trace.loops.pop()


def _python_loop(values: Iterable[Any]) -> Iterator[Any]:
    trace = current()
    trace.loops.append(trace.control_depth)
    try:
        yield from values
    finally:
        trace.loops.pop()


def loop(values: Any) -> Iterator[Any]:
    if isinstance(values, range):
        values = serial(values.start, values.stop, values.step)
    if isinstance(values, ir.Expr):
        raise error("type", f"{values} is a number, which a loop cannot run over; range or T.serial counts up to it")
    if not isinstance(values, Loop):
        return _python_loop(values)
    if values.bounds and not current().launch and not any(_is_traced(bound) for bound in values.bounds):
        return _python_loop(range(*values.bounds))  # a loop of launches
    return _run_time_loop(values.open())


def repeat_while(condition: Deferred) -> Iterator[Any]:
    return _run_time_loop(current().while_(condition))


def jump(kind: str) -> bool:
    """True if Python itself must jump."""
    trace = current()
    if trace.loops[-1] is None:
        trace.jump(kind)
        return False
    if trace.control_depth > trace.loops[-1]:
        raise error("unsupported", f"this loop is unrolled while tracing, so its '{kind}' cannot wait for run time")
    return True


def returns() -> bool:
    """True if Python itself must return."""
    trace = current()
    if trace.control_depth and trace.macro_depth:
        raise error("unsupported", "a macro cannot return from inside a run-time loop or branch")
    if trace.control_depth and not trace.probing:
        trace.jump("return")
    return not trace.control_depth


def check(condition: Any, message: Deferred) -> None:
    if _is_traced(condition):
        current().call("device_assert", ir.cast("bool", condition), message=str(message()))
    elif not condition:
        raise AssertionError(message())


def _as_condition(value: Any) -> Any:
    return ir.cast("bool", value) if isinstance(value, ir.Expr) else bool(value)


def both(left: Any, right: Deferred) -> Any:
    if not _is_traced(left):
        return left and right()
    return current().choose(left, lambda: _as_condition(right()), lambda: False)


def either(left: Any, right: Deferred) -> Any:
    if not _is_traced(left):
        return left or right()
    return current().choose(left, lambda: True, lambda: _as_condition(right()))


def negate(value: Any) -> Any:
    return ir.apply("not", value) if _is_traced(value) else not value


def choose(condition: Any, then: Deferred, otherwise: Deferred) -> Any:
    if _is_traced(condition):
        return current().choose(condition, then, otherwise)
    return then() if condition else otherwise()


def if_then_else(condition: Any, then: Deferred, otherwise: Deferred) -> Any:
    if _is_traced(condition):
        return current().choose(condition, then, otherwise)
    return folded(ir.apply("select", bool(condition), then(), otherwise()))
