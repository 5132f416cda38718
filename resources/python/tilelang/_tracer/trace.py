"""The state of one trace, and the values that only exist while tracing."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import Any

from _tilescope import frames, ir
from _tilescope.dtype import DType
from _tilescope.library import CompileError, Diagnostic, Span, error

_ON_BINDINGS = "'=' makes a new binding; T.alloc_var makes a variable"


class NotTracing(CompileError):
    """An operation of the language was used by plain Python."""


class SignatureKnown(BaseException):
    """Ends the first trace of an eager function. The kernel's own `except` clauses must not catch it."""


@dataclasses.dataclass(eq=False)
class TensorType:
    """What `T.Tensor(...)` gives. With `is_output`, what `T.empty(...)` gives."""

    shape: tuple[Any, ...]
    dtype: DType
    strides: tuple[Any, ...] | None = None
    is_output: bool = False


@dataclasses.dataclass
class Undeclared:
    """A parameter whose type the body has yet to state."""

    name: str


@dataclasses.dataclass
class Loop:
    """What `T.serial(...)` and its like give."""

    open: Callable[[], contextlib.AbstractContextManager[Any]]
    bounds: tuple[Any, Any, Any] | None = None  # of a loop that Python may run instead, outside a kernel
    index: Any = None  # of a thread binding, which may also be assigned to a name


class Variable(ir.Expr):
    """An element that a name stands for: assigning to the name stores, and reading it loads."""

    def __init__(self, element: ir.Expr) -> None:
        vars(self).update(vars(element))
        self.element = element
        self.scope = current().scopes[-1]

    def __del__(self, release: Any = None) -> None:
        pass  # the element owns the handle

    def __getitem__(self, index: Any) -> ir.Expr:
        if index not in (0, (0,), ()):
            raise error("shape", f"a variable has one element, so its index cannot be {index}")
        return self.element

    def __setitem__(self, index: Any, value: Any) -> None:
        current().store(self[index], value)

    def __iter__(self) -> Any:
        raise error("type", "a variable cannot be iterated over")


class Trace(ir.Builder):
    def __init__(self, name: str, span: Span) -> None:
        super().__init__(name, span, tile_rules=True)
        self.parameters: dict[str, Any] = {}  # a Buffer, a variable, or Undeclared
        self.outputs: list[ir.Buffer] = []
        self.attrs: dict[str, Any] = {}  # the function's
        self.constants: dict[str, Any] | None = None  # the values of T.const; None in a prim_func
        self.probing = False  # in the first trace of an eager function, where those are symbols
        self.loops: list[int | None] = []  # the open ones: None at run time, or the control depth of Python's own
        self.control_depth = 0  # run-time loops and branches that are open in the innermost function
        self.macro_depth = 0
        self.lost_names: set[str] = set()  # see Branch.loses
        self.state: dict[str, Any] = {}  # what operations leave for later ones of the same kernel

    def declare_parameter(self, name: str, kind: Any) -> Any:
        if isinstance(kind, TensorType):
            declared: Any = self.declared(ir.tensor(name, kind.dtype, kind.shape, kind.strides, self.span))
        elif isinstance(kind, ir.Expr) and kind.kind == "variable":
            declared = kind if kind.name != "value" else ir.variable(name, kind.dtype)
        elif kind == "handle":
            declared = Undeclared(name)
        elif isinstance(kind, str) or kind in (int, float, bool):
            declared = ir.variable(name, kind)
        else:
            raise error("type", f"the parameter '{name}' needs a type such as T.Tensor(shape, dtype) or T.int32")
        self.parameters[name] = declared
        return declared

    def declare_output(self, name: str, kind: TensorType) -> ir.Buffer:
        self.outputs.append(self.declared(ir.tensor(name, kind.dtype, kind.shape, None, self.span)))
        return self.outputs[-1]

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Runs a user's function. Mistakes in how it uses the language become errors at its statement."""
        with self.activated():
            try:
                yield
            except CompileError as fault:
                fault.place_at(self.span)
                if fault.diagnostic.kind == "scope" and not fault.diagnostic.notes:
                    fault.add_note_at(fault.diagnostic.span, _ON_BINDINGS)
                raise
            except NameError as fault:
                raise self._name_error(fault) from None
            except (TypeError, AttributeError, IndexError) as fault:
                raise error("name" if isinstance(fault, AttributeError) else "type", str(fault), self.span) from None

    def _name_error(self, fault: NameError) -> CompileError:
        for name in self.lost_names.intersection(re.findall(r"'(\w+)'", str(fault))):
            message = f"'{name}' is bound anew under a run-time condition, so it cannot be used beyond that branch"
            return CompileError(Diagnostic("scope", message, self.span, ((self.span, _ON_BINDINGS),)))
        return error("name", str(fault), self.span)


def current() -> Trace:
    trace = ir.active()
    if not isinstance(trace, Trace):
        message = "this can only be used inside a function marked with @T.prim_func, @T.macro or @tilelang.jit"
        raise NotTracing(Diagnostic("unsupported", message, caller_span()))
    return trace


def launch() -> ir.Launch:
    opened = current().launch
    if opened is None:
        raise error("unsupported", "this can only be used inside 'with T.Kernel(...)'")
    return opened


def caller_span() -> Span:
    """The statement being traced, or else the line of the user's that called us."""
    trace = ir.active()
    return trace.span if trace else frames.caller_span()


def unsupported(message: str) -> CompileError:
    return error("unsupported", message, caller_span())


def place_of(value: Any) -> Any:
    """For a name that was bound to an element of a buffer, that element; else `value`."""
    bound = isinstance(value, ir.Expr) and value.source is not None and value.source.buffer
    return value.source if bound else ir.operand(value)


def corner_of(value: Any) -> tuple[ir.Buffer, list[Any]]:
    """The buffer that a tile or an element is in, and the indices at which it starts."""
    place = place_of(value)
    if isinstance(place, ir.Buffer):
        return place, [0] * len(place.shape)
    if not isinstance(place, ir.Expr) or not place.buffer:
        raise error("type", f"{place!r} is a value, which has no address")
    return place.buffer, place.indices


def folded(value: ir.Expr) -> Any:
    """Constant int32 results turn back into Python integers."""
    return value.value if value.value is not None and value.dtype == "int32" else value
