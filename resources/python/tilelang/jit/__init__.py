"""`tilelang.compile` and `tilelang.jit`."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from _tilescope.library import CompileError, error

from .._tracer.functions import EagerFunction, PrimFunc, SizePlace
from .._tracer.trace import NotTracing, caller_span
from .kernel import JITKernel

_MOST_FORMS = 512  # a kernel with dynamic shapes may see any number

compile = JITKernel


def par_compile(
    funcs: Iterable[PrimFunc], *args: Any, num_workers: Any = None, ignore_error: bool = False, **options: Any
) -> list[Any]:
    return _compile_each([functools.partial(compile, func, *args, **options) for func in funcs], ignore_error)


def _compile_each(jobs: Iterable[Callable[[], JITKernel]], ignore_error: bool) -> list[Any]:
    kernels: list[JITKernel | None] = []
    for job in jobs:
        try:
            kernels.append(job())
        except CompileError:
            if not ignore_error:
                raise
            kernels.append(None)
    return kernels


def cache_key(value: Any) -> Hashable:
    """Tells 1, 1.0 and True apart, and 0.0 from -0.0, and looks inside containers and arrays."""
    kind: Any = type(value)
    if kind in (int, bool, str):
        return kind, value
    if isinstance(value, Mapping):
        return kind, tuple(sorted((str(name), cache_key(item)) for name, item in value.items()))
    if isinstance(value, (list, tuple)):
        return kind, tuple(cache_key(item) for item in value)
    if isinstance(value, Hashable) and kind is not float:
        return kind, value
    if hasattr(value, "tobytes"):  # NumPy prints only a part of a large array
        return repr(value), value.tobytes()
    return kind, repr(value)


def _size_of(tensor: Any, field: str, dim: int) -> int:
    if field == "shape":
        return tensor.shape[dim]
    return tensor.stride(dim) if hasattr(tensor, "stride") else tensor.strides[dim] // tensor.itemsize


class JITImpl:
    """A function under `@tilelang.jit`. A lazy one returns a prim_func, and calling it gives the compiled kernel.

    An eager one is the kernel, and calling it runs it.
    """

    def __init__(self, func: Callable[..., Any], debug_root_path: Any = None, **options: Any) -> None:
        functools.update_wrapper(self, func)
        self.func = func
        self.signature = inspect.signature(func)
        self._names = list(self.signature.parameters)
        self.options = options
        self.out_idx, self.pass_configs = options.get("out_idx"), options.get("pass_configs")
        self._kernels: dict[Hashable, JITKernel] = {}
        self._places: dict[Hashable, dict[str, list[SizePlace]]] = {}
        self._repeats: dict[Hashable, tuple[JITKernel, list[int]]] = {}  # with the positions of its arguments

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        return self if owner is None else functools.partial(self, owner)

    @functools.cached_property
    def _eager(self) -> EagerFunction:
        return EagerFunction(inspect.unwrap(self.func))

    @property
    def mode(self) -> str:
        return "eager" if self._eager.is_kernel else "lazy"

    def _split(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        """An eager call's run-time arguments, its compile-time ones, and the values of its T.const sizes."""
        parameters = self.signature.parameters
        if len(args) > len(parameters):
            raise error(
                "type", f"'{self.func.__name__}' takes {len(parameters)} arguments, not {len(args)}", caller_span()
            )
        if twice := kwargs.keys() & self._names[: len(args)]:
            raise error("type", f"'{self.func.__name__}' is given '{min(twice)}' twice", caller_span())
        given = {name: p.default for name, p in parameters.items() if p.default is not p.empty}
        given.update(zip(parameters, args, strict=False), **kwargs)
        tensors = {name: given.pop(name) for name in self._eager.run_time_names if name in given}
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        values = {name: value for name, value in given.items() if name in parameters or takes_any}
        key = cache_key(values)
        if key not in self._places:
            self._places[key] = self._eager.find_constants(values)
        if unknown := given.keys() - values.keys() - self._places[key].keys():
            raise error("type", f"'{self.func.__name__}' has no parameter or size '{min(unknown)}'", caller_span())
        sizes = {name: self._size(name, places, tensors, given) for name, places in self._places[key].items()}
        return tensors, values, sizes

    def _size(self, name: str, places: list[SizePlace], tensors: dict[str, Any], given: dict[str, Any]) -> Any:
        if name in given:
            return given[name]
        for parameter, field, dim, per_element in places:
            if (tensor := tensors.get(parameter)) is not None:
                if dim >= len(getattr(tensor, "shape", ())):
                    raise error("shape", f"'{parameter}' must be a tensor with a dimension {dim}", caller_span())
                return _size_of(tensor, field, dim) * per_element
        message = f"'{self.func.__name__}' needs the size '{name}': give it by keyword, or a tensor that has it"
        raise error("shape", message, caller_span())

    def get_tir(self, *args: Any, **kwargs: Any) -> PrimFunc:
        if self.mode == "lazy":
            try:
                return self.func(*args, **kwargs)
            except NotTracing:  # its launch is inside a macro
                if not self._eager.run_time_names:
                    raise
                self._eager.is_kernel = True
        _, values, sizes = self._split(args, kwargs)
        return self._eager.trace(values, sizes)

    def compile(self, *args: Any, **kwargs: Any) -> JITKernel:
        key = cache_key((args, kwargs) if self.mode == "lazy" else self._split(args, kwargs)[1:])
        if key not in self._kernels:
            self._kernels[key] = JITKernel(self.get_tir(*args, **kwargs), **self.options)
        return self._kernels[key]

    def par_compile(self, configs: Iterable[Any], num_workers: Any = None, ignore_error: bool = False) -> list[Any]:
        jobs = [
            functools.partial(self.compile, **each)
            if isinstance(each, dict)
            else functools.partial(self.compile, *each)
            for each in configs
        ]
        return _compile_each(jobs, ignore_error)

    def get_kernel_source(self, *args: Any, **kwargs: Any) -> str:
        return self.compile(*args, **kwargs).get_kernel_source()

    def run_time_arguments(self, kernel: JITKernel, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[Any]:
        tensors = self._split(args, kwargs)[0]
        if missing := kernel.prim_func.arguments.keys() - tensors.keys():
            raise error("type", f"'{self.func.__name__}' needs the argument '{min(missing)}'", caller_span())
        return [tensors[name] for name in kernel.prim_func.arguments]

    def form_of(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Hashable:
        """Calls of one form have the same kernel. Much quicker to get than that kernel's own key."""
        run_time = self._eager.run_time_names if self._eager.is_kernel else ()
        form: list[Any] = [len(args), *kwargs]
        for name, value in (*itertools.zip_longest(self._names[: len(args)], args), *kwargs.items()):
            if name not in run_time:
                form.append(cache_key(value))
            elif hasattr(value, "stride"):
                form.append((value.shape, value.stride()))
            else:
                form.append(tuple(getattr(value, field, None) for field in ("shape", "strides", "itemsize")))
        return tuple(form)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        form = self.form_of(args, kwargs) if self.mode == "eager" else None
        if repeat := self._repeats.get(form):
            values = (*args, *kwargs.values())
            return repeat[0](*[values[position] for position in repeat[1]])
        kernel = self.compile(*args, **kwargs)
        if self.mode == "lazy":
            return kernel
        arguments = self.run_time_arguments(kernel, args, kwargs)
        given = [*self._names[: len(args)], *kwargs]
        if form is not None and set(given) >= kernel.prim_func.arguments.keys():
            if len(self._repeats) >= _MOST_FORMS:
                self._repeats.clear()
            self._repeats[form] = kernel, [given.index(name) for name in kernel.prim_func.arguments]
        return kernel(*arguments)


def jit(func: Any = None, **options: Any) -> Any:
    if func is None:
        return functools.partial(jit, **options)
    return compile(func, **options) if isinstance(func, PrimFunc) else JITImpl(func, **options)
