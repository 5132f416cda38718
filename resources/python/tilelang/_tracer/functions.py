"""The kinds of traced function: prim_funcs, macros and eager kernels."""

from __future__ import annotations

import ast
import collections
import contextlib
import copy
import dataclasses
import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from _tilescope import identity, ir, publishing
from _tilescope.configs import module_options
from _tilescope.definitions import closure_of, definition_of
from _tilescope.dtype import DType
from _tilescope.library import CompileError, error

from . import statements
from .rewrite import traced_version
from .trace import SignatureKnown, TensorType, Trace, Undeclared, Variable, caller_span, current

# The attributes of a function that mean something here.
_OUTPUTS = "tilelang_out_idx"
PASS_CONFIGS = "tilelang_pass_configs"
COMPILE_FLAGS = "tilelang_compile_flags"


class Ref:
    """As the annotation of a macro's parameter, passes an element by reference."""

    def __class_getitem__(cls, item: Any) -> type:
        return cls


class _VarType(type):
    def __call__(cls, name: str, dtype: Any = "int32") -> ir.Expr:
        return ir.variable(name, dtype)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, ir.Expr) and value.kind == "variable"


class Var(metaclass=_VarType):
    """TVM's class of variables, and the earlier name of Ref."""


class PrimFunc:
    """A traced function, ready to compile."""

    def __init__(self, function: Any, values: Mapping[str, Any], trace: Trace, returned: Sequence[ir.Buffer]) -> None:
        self.name = function.__name__
        self._trace = trace
        self.arguments = {key: value for key, value in trace.parameters.items() if not isinstance(value, Undeclared)}
        self.params = [*self.arguments.values(), *returned]
        self.buffer_map = {param: param for param in self.params if isinstance(param, ir.Buffer)}
        self.attrs: dict[str, Any] = {"global_symbol": self.name, **trace.attrs}
        if returned:
            self.attrs[_OUTPUTS] = list(range(-len(returned), 0))
        self._texts: dict[str, str] = {}
        text = self.script()  # reports mistakes now
        tensors = {i: (p.dtype, p.shape) for i, p in enumerate(self.params) if isinstance(p, ir.Buffer)}
        self._identity = identity.count_twins(
            identity.with_tensors(identity.of_function(function, values), tensors), text
        )
        identity.by_text.setdefault(text, self._identity)

    def __class_getitem__(cls, item: Any) -> type:
        return cls

    def output_positions(self, out_idx: int | Sequence[int] | None) -> list[int]:
        if out_idx is not None and _OUTPUTS in self.attrs:
            raise error("type", f"'{self.name}' states its own outputs, so it takes no out_idx", caller_span())
        stated = self.attrs.get(_OUTPUTS, []) if out_idx is None else out_idx
        positions = [int(position) for position in ir.as_list(stated)]
        count = len(self.params)
        for position in positions:
            if not -count <= position < count or not isinstance(self.params[position], ir.Buffer):
                message = f"out_idx {position} is not a tensor among the {count} parameters of '{self.name}'"
                raise error("shape", message, caller_span())
        return [position % count for position in positions]

    def script(self, out_idx: Any = None, pass_configs: Mapping[Any, Any] | None = None, flags: Any = None) -> str:
        """The text of the source snapshot."""
        configs = {**self.attrs.get(PASS_CONFIGS, {}), **(pass_configs or {})}
        options = module_options(configs, [self.attrs.get(COMPILE_FLAGS), flags])
        options["outputs"] = self.output_positions(out_idx) or None
        key = repr(options)
        if key not in self._texts:
            self._texts[key] = self._trace.finish(self.params, **options)
        return self._texts[key]

    __str__ = script

    def script_to_compile(self, out_idx: Any, pass_configs: Mapping[Any, Any] | None, flags: Any) -> str:
        text = self.script(out_idx, pass_configs, flags)
        options = module_options(pass_configs or {}, flags)
        identity.by_text[text] = dataclasses.replace(self._identity, options=options)
        return text

    def show(self) -> None:
        print(self.script())

    def with_attr(self, name: str, value: Any) -> PrimFunc:
        changed = copy.copy(self)
        changed.attrs = {**self.attrs, name: value}
        return changed


def _annotation_of(function: Any, name: str, surroundings: Mapping[str, Any]) -> Any:
    annotation = function.__annotations__.get(name)
    if isinstance(annotation, str) and not isinstance(annotation, DType):  # postponed
        names = collections.ChainMap(closure_of(function), dict(surroundings), function.__globals__)
        return eval(annotation, dict(names))
    return annotation


def _start(function: Any) -> Trace:
    definition = definition_of(function)
    return Trace(function.__name__, definition.span(definition.node))


def _parameters_of(node: ast.FunctionDef) -> list[ast.arg]:
    return [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]


def _run_traced(function: Any, arguments: Mapping[str, Any]) -> Any:
    """Takes all arguments by name."""
    leading = function.__code__.co_varnames[: function.__code__.co_posonlyargcount]
    others = {name: value for name, value in arguments.items() if name not in leading}
    return traced_version(function)(*(arguments[name] for name in leading), **others)


def prim_func(func: Callable[..., Any] | None = None, private: bool = False, check_well_formed: bool = True) -> Any:
    """The options are TVM's, and change nothing that a kernel computes."""
    if func is None:
        return prim_func
    definition = definition_of(func)
    trace = _start(func)
    header = trace.span
    defaults = {name: parameter.default for name, parameter in inspect.signature(func).parameters.items()}
    with trace.running():
        arguments = {}
        for parameter in _parameters_of(definition.node):
            trace.span, name = definition.span(parameter), parameter.arg
            kind = _annotation_of(func, name, sys._getframe(1).f_locals)
            constant = defaults[name] is not inspect.Parameter.empty and not isinstance(kind, (TensorType, DType))
            stated = DType("handle") if kind is None else kind
            arguments[name] = defaults[name] if constant else trace.declare_parameter(name, stated)
        returned = _run_traced(func, arguments)
        trace.span = header
        for parameter in trace.parameters.values():
            if isinstance(parameter, Undeclared):
                raise error("type", f"the parameter '{parameter.name}' needs a type such as T.Tensor(shape, dtype)")
        traced = PrimFunc(func, {}, trace, _returned_outputs(trace, returned))
    publishing.declare(traced.script)
    return traced


def _returned_outputs(trace: Trace, returned: Any) -> list[ir.Buffer]:
    values = [] if returned is None else list(returned) if isinstance(returned, (tuple, list)) else [returned]
    if sorted(map(id, values)) != sorted(map(id, trace.outputs)):
        raise error("type", "a kernel function must return each tensor that it made with T.empty, and nothing else")
    return values


class Macro:
    """A function that is traced where it is called."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.orig_func = function
        self._signature = inspect.signature(function)

    @functools.cached_property
    def _traced(self) -> Callable[..., Any]:
        return traced_version(self.orig_func)

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        return self if owner is None else functools.partial(self, owner)

    def _pass(self, name: str, value: Any) -> Any:
        annotation = self._signature.parameters[name].annotation
        by_reference = (
            annotation is Ref
            or annotation is Var
            or (isinstance(annotation, str) and annotation.endswith(("Ref", ".Var")))
        )
        if not isinstance(value, ir.Expr) or value.kind == "region" or (by_reference and isinstance(value, Variable)):
            return value
        if not by_reference:
            return statements.bind(name, statements.read(value))
        if value.buffer is None:
            raise error("type", f"'{name}' is passed by reference, so it must be an element or a variable")
        return Variable(value.buffer[[statements.evaluate(index) for index in value.indices]])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        trace = current()
        bound = self._signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            bound.arguments[name] = self._pass(name, value)
        caller, control_depth = trace.span, trace.control_depth
        trace.control_depth = 0
        trace.macro_depth += 1
        try:
            with trace.running():
                result = self._traced(*bound.args, **bound.kwargs)
        except CompileError as fault:
            fault.add_note_at(caller, f"in the macro '{self.orig_func.__name__}', called here")
            raise
        trace.macro_depth -= 1
        trace.span, trace.control_depth = caller, control_depth
        return result


def macro(func: Callable[..., Any] | None = None, hygienic: bool = True) -> Any:
    if not hygienic:
        raise error(
            "unsupported", "a macro sees the names around its definition, not those of its caller", caller_span()
        )
    return Macro(func) if func else macro


def meta_class(cls: type) -> type:
    """Makes a macro of each method that stores to a buffer."""
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and not name.startswith("__"):
            parts = ast.walk(definition_of(method).node)
            if any(isinstance(part, ast.Subscript) and isinstance(part.ctx, ast.Store) for part in parts):
                setattr(cls, name, Macro(method))
    return cls


def _last_name(node: ast.expr) -> str:
    """`Tensor` for `T.Tensor(...)`, `T.Tensor[...]` and `Tensor`."""
    if isinstance(node, (ast.Call, ast.Subscript)):
        return _last_name(node.func if isinstance(node, ast.Call) else node.value)
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _is_run_time_type(name: str) -> bool:
    try:
        return name in ("Tensor", "StridedTensor", "Buffer", "ptr") or bool(DType(name))
    except CompileError:
        return False


class SizePlace(NamedTuple):
    parameter: str
    field: str  # "shape" or "strides"
    dim: int
    per_element: int  # values in each element of the caller's tensor


def _names_in(code: types.CodeType) -> Iterator[str]:
    """The attributes and outer names that it uses, also in its inner functions."""
    yield from (*code.co_names, *code.co_freevars)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


class EagerFunction:
    """A function that may be its own kernel. Its tensors' sizes may be compile-time constants that each call gives."""

    def __init__(self, function: Any) -> None:
        self._function = function
        used = set(_names_in(function.__code__))
        self.is_kernel = "prim_func" not in used and bool(
            used & {"Kernel", "ClusterKernel"} or self._declared_in_body.keys() & self.run_time_names
        )

    @functools.cached_property
    def _declared_in_body(self) -> dict[str, ast.expr]:
        return {
            part.target.id: part.annotation
            for part in ast.walk(definition_of(self._function).node)
            if isinstance(part, ast.AnnAssign) and part.value is None and isinstance(part.target, ast.Name)
        }

    @functools.cached_property
    def run_time_names(self) -> list[str]:
        stated = {each.arg: each.annotation for each in _parameters_of(definition_of(self._function).node)}
        return [
            name
            for name, annotation in stated.items()
            if self._states_run_time_type(self._declared_in_body.get(name, annotation), name)
        ]

    def _states_run_time_type(self, annotation: ast.expr | None, name: str) -> bool:
        if isinstance(self._function.__annotations__.get(name), (TensorType, DType)):
            return True
        # A bare `int` or `float` is Python's, and marks a compile-time value.
        plain = isinstance(annotation, ast.Name) and annotation.id in ("int", "float", "bool")
        return annotation is not None and not plain and _is_run_time_type(_last_name(annotation))

    def _run(self, trace: Trace, values: Mapping[str, Any]) -> Any:
        arguments = dict(values)
        for name in self.run_time_names:
            kind = DType("handle") if name in self._declared_in_body else _annotation_of(self._function, name, values)
            arguments[name] = trace.declare_parameter(name, kind)
        return _run_traced(self._function, arguments)

    def find_constants(self, values: Mapping[str, Any]) -> dict[str, list[SizePlace]]:
        """For each T.const, where the parameters have it."""
        trace = _start(self._function)
        trace.constants, trace.probing = {}, True
        with contextlib.suppress(SignatureKnown), trace.running():
            self._run(trace, values)
        tensors = {name: value for name, value in trace.parameters.items() if isinstance(value, ir.Buffer)}
        return {
            constant: [
                SizePlace(name, field, dim, 2 if tensor.dtype.bits == 4 and dim == len(tensor.shape) - 1 else 1)
                for name, tensor in tensors.items()
                for field in ("shape", "strides")
                for dim, size in enumerate(getattr(tensor, field))
                if isinstance(size, ir.Expr) and (size == symbol).value
            ]
            for constant, symbol in trace.constants.items()
        }

    def trace(self, values: Mapping[str, Any], constants: Mapping[str, Any]) -> PrimFunc:
        trace = _start(self._function)
        trace.constants = dict(constants)
        with trace.running():
            returned = self._run(trace, values)
            traced = PrimFunc(self._function, values, trace, _returned_outputs(trace, returned))
        publishing.declare(traced.script)
        return traced
