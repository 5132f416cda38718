"""Lets the script run under TileLang until it makes the wanted kernel. No other kernel is compiled."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import inspect
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from _tilescope import devices, factories, identity, imports, parent
from _tilescope.configs import each_configuration, module_options
from _tilescope.identity import Identity
from _tilescope.real import serving, unbuilt
from _tilescope.testing import main as run_tests

_MARK = "tilescope_identity"  # an attribute of the PrimFunc, so that it outlasts what the script does to that

_replacements = contextlib.ExitStack()
_wanted: Identity
_default_target: Any
_latest_place = ""


def _set(owner: Any, name: str, replacement: Any) -> None:
    _replacements.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, replacement)


def _replace(module: str, name: str, make: Callable[[Any], Any]) -> None:
    """Under every name that TileLang's modules have for it. `make` gets the original."""
    original = getattr(importlib.import_module(module), name)
    replacement = make(original)
    for owner in [each for key, each in sys.modules.items() if key.partition(".")[0] == "tilelang"]:
        for alias in [key for key, value in vars(owner).items() if value is original]:
            _set(owner, alias, replacement)


def _is_wanted(found: Identity) -> bool:
    return found.resembles(_wanted) and found.twins == _wanted.twins


@contextlib.contextmanager
def _tracing(found: Identity) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if found.resembles(_wanted):  # the script may yet handle it, or this be another size of the same function
            parent.send("rejected", message=serving.describe(error))
        raise


def _marked(func: Any, found: Identity) -> Any:
    global _latest_place
    _latest_place = found.place
    if found.place == _wanted.place:
        buffers = {i: func.buffer_map[param] for i, param in enumerate(func.params) if param in func.buffer_map}
        tensors = {i: (str(b.dtype), [getattr(n, "value", n) for n in b.shape]) for i, b in buffers.items()}
        found = identity.count_twins(identity.with_tensors(found, tensors), func.script())
        differences = [[name, _wanted.facts[name], found.facts[name]] for name in _wanted.differences(found)]
        parent.send("candidate", differences=differences)
    marked = func.with_attr(_MARK, json.dumps(dataclasses.asdict(found)))
    if _wanted.options is None and _is_wanted(found):
        _build(marked, {})
    return marked


def _watched_prim_func(original: Any) -> Any:
    def prim_func(func: Any = None, **options: Any) -> Any:
        if options:  # an eager function, which is traced when it is called
            return original(func, **options)
        if func is None:
            return prim_func
        found = identity.of_function(func, {})
        with _tracing(found):
            traced = original(func)
        return _marked(traced, found)

    return prim_func


def _watched_get_tir(original: Any) -> Any:
    def get_tir(self: Any, *args: Any, **kwargs: Any) -> Any:
        parameters = inspect.signature(self.orig_func).parameters
        given = {name: p.default for name, p in parameters.items() if p.default is not p.empty}
        given.update(zip(parameters, args, strict=False), **kwargs)
        found = identity.of_function(self.orig_func, {k: v for k, v in given.items() if k not in self.tensor_args})
        with _tracing(found):
            traced = original(self, *args, **kwargs)
        return traced if _MARK in traced.attrs else _marked(traced, found)

    return get_tir


def _build(func: Any, options: dict[str, Any]) -> None:
    _replacements.close()
    if options.get("target") in (None, "auto", "cuda"):
        options["target"] = _default_target
    serving.serve(func.without_attr(_MARK), options)


def _watched_compile(original: Any) -> Any:
    def compile(*args: Any, **kwargs: Any) -> unbuilt.Kernel:
        options = inspect.signature(original).bind(*args, **kwargs).arguments
        func, out_idx = options.pop("func"), options.pop("out_idx", None)
        chosen = module_options(options.get("pass_configs") or {}, options.get("compile_flags"))
        if chosen == _wanted.options and _MARK in func.attrs and _is_wanted(Identity(**json.loads(func.attrs[_MARK]))):
            _build(func, options)
        return unbuilt.Kernel(func, out_idx)

    return compile


def _compile(*args: Any, **options: Any) -> Any:
    return sys.modules["tilelang"].compile(*args, **options)


class _JITKernel:
    def __new__(cls, *args: Any, **options: Any) -> Any:
        return _compile(*args, **options)

    def __class_getitem__(cls, item: Any) -> type:
        return cls


def _compile_in_turn(funcs: Iterable[Any], *args: Any, **options: Any) -> list[Any]:
    for name in ("num_workers", "ignore_error", "executor"):
        options.pop(name, None)
    return [_compile(func, *args, **options) for func in funcs]


def _tune(tuner: Any, *args: Any, **options: Any) -> Any:
    """Goes through the configurations if the wanted kernel may be among them, and settles for the first."""
    given, keywords = getattr(tuner, "_kernel_parameters", None) or ((), ())
    configs = each_configuration(tuner.configs(*given, **dict(keywords)) if callable(tuner.configs) else tuner.configs)
    fixed = {*list(getattr(tuner, "_function_parameters", None) or ())[: len(given)], *dict(keywords)}
    results, failures = [], []
    for config in [{}] if fixed & configs[0].keys() else configs:
        values = {("__pass_configs__" if name == "pass_configs" else name): value for name, value in config.items()}
        try:
            results.append(unbuilt.tuned(tuner._ensure_jit_functions()[0](**values), config))
        except Exception as error:
            failures.append(error)
        if results and _latest_place != _wanted.place:
            break
    if not results:
        raise failures[0]
    return results[0]


def _run_every_test(testing: Any) -> None:
    """The marks ask for a GPU, but tracing needs none."""
    testing.main = run_tests
    testing.requires_cuda = testing.requires_cuda_or_cdna = lambda test: test
    for name in [name for name in vars(testing) if name.startswith("requires_cuda_compute_version")]:
        setattr(testing, name, lambda *version, **mode: lambda test: test)


def install(wanted: str) -> None:
    global _wanted, _default_target
    _wanted = Identity(**json.loads(wanted))
    _default_target = (
        None if "TILELANG_DEFAULT_TARGET" in os.environ else {"kind": "cuda", "arch": devices.device().arch}
    )
    tilelang: Any = sys.modules["tilelang"]
    factories.dtype_named = tilelang.language.dtype
    _replace("tilelang.language", "prim_func", _watched_prim_func)
    eager = importlib.import_module("tilelang.language.eager").JITFunc
    _set(eager, "get_tir", _watched_get_tir(eager.get_tir))
    _replace("tilelang.jit", "compile", _watched_compile)
    _replace("tilelang.jit", "par_compile", lambda _: _compile_in_turn)
    _set(tilelang, "JITKernel", _JITKernel)
    _set(tilelang, "lower", lambda func, target=None, **_: _compile(func, target=target))
    _set(importlib.import_module("tilelang.autotuner").AutoTuner, "run", _tune)
    _replace("tilelang.profiler", "do_bench", lambda _: unbuilt.do_bench)
    _replace("tilelang.utils.tensor", "torch_assert_close", lambda _: unbuilt.nothing)
    imports.when_imported("tilelang.testing", _run_every_test)
    if not devices.device().is_gpu and _default_target:
        # Scripts ask about the GPU, and get the answers that the stand-ins gave.
        _replacements.enter_context(tilelang.tvm.target.Target(_default_target))
        properties = lambda device_id=0: sys.modules["torch"].cuda.get_device_properties(0)  # noqa: E731
        _replace("tilelang.carver.arch.driver", "get_cuda_device_properties", lambda _: properties)
