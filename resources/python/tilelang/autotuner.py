"""Trying a kernel's configurations. Unless it runs on a GPU under `tilescope run`, it takes the first that compiles."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from _tilescope import publishing, timing
from _tilescope.configs import each_configuration
from _tilescope.library import CompileError, error

from ._tracer.functions import PrimFunc
from ._tracer.trace import caller_span
from .jit import JITImpl, JITKernel
from .utils.tensor import TensorSupplyType

__all__ = ["AutoTuner", "autotune", "get_autotune_inputs", "set_autotune_inputs"]

_inputs: list[list[Any]] = []


@contextlib.contextmanager
def set_autotune_inputs(*args: Any) -> Iterator[None]:
    _inputs.append(list(args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args))
    try:
        yield
    finally:
        _inputs.pop()


def get_autotune_inputs() -> list[Any] | None:
    return _inputs[-1] if _inputs else None


@dataclasses.dataclass
class AutotuneResult:
    kernel: JITKernel
    config: dict[str, Any]
    latency: float | None = None
    ref_latency: float | None = None

    @property
    def func(self) -> PrimFunc:
        return self.kernel.prim_func

    @property
    def libcode(self) -> str:
        return self.kernel.get_kernel_source()


class AutoTuner:
    def __init__(self, fn: Callable[..., PrimFunc], configs: Any) -> None:
        self.fn = fn
        self.configs = each_configuration(configs)
        self._compile_args: dict[str, Any] = {}
        self._profile_args: dict[str, Any] = {}
        self.inputs_for: Callable[[JITKernel, dict[str, Any]], Any] = self._supplied_inputs

    @classmethod
    def from_kernel(cls, kernel: Callable[..., PrimFunc], configs: Any) -> AutoTuner:
        return cls(kernel, configs() if callable(configs) else configs)

    def set_compile_args(self, out_idx: Any = None, **options: Any) -> AutoTuner:
        self._compile_args = {"out_idx": out_idx, **options}
        return self

    def set_profile_args(self, **options: Any) -> AutoTuner:
        self._profile_args = options
        return self

    def _candidates(self) -> Iterator[AutotuneResult]:
        """The configurations that compile. If none does, the first one's error is raised."""
        failures: list[Callable[[], Any]] = []
        for config in self.configs:
            values = {name: value for name, value in config.items() if name != "pass_configs"}
            options = dict(self._compile_args)
            options["pass_configs"] = {**(options.get("pass_configs") or {}), **(config.get("pass_configs") or {})}
            trace = functools.cache(functools.partial(self.fn, **values))
            try:
                text = trace().script(options.get("out_idx"), options["pass_configs"], options.get("compile_flags"))
                usable = len(self.configs) == 1 or publishing.can_compile(text)
            except (CompileError, AssertionError, ValueError):
                usable = False
            if usable:
                yield AutotuneResult(JITKernel(trace(), **options), config)
            else:
                failures.append(lambda trace=trace, options=options: JITKernel(trace(), **options))  # type: ignore[misc]
        if not self.configs:
            raise error("type", "there are no configurations to try", caller_span())
        if len(failures) == len(self.configs):
            yield AutotuneResult(failures[0](), self.configs[0])

    def _supplied_inputs(self, kernel: JITKernel, config: dict[str, Any]) -> Any:
        profiler = kernel.get_profiler(self._profile_args.get("supply_type", TensorSupplyType.Auto))
        supply = self._profile_args.get("supply_prog")
        return get_autotune_inputs() or (supply(profiler._get_params()) if supply else profiler._get_inputs())

    def _measure(self, result: AutotuneResult, warmup: float, rep: float) -> None:
        settings = self._profile_args
        profiler = result.kernel.get_profiler()
        inputs = self.inputs_for(result.kernel, result.config)
        reference = settings.get("ref_prog")
        if reference and settings.get("manual_check_prog") and not settings.get("skip_check"):
            profiler.manual_assert_close(reference, inputs, settings["manual_check_prog"])
        elif reference and not settings.get("skip_check"):
            limits = {name: settings[name] for name in ("atol", "rtol", "max_mismatched_ratio") if name in settings}
            profiler.assert_allclose(reference, inputs, **limits)
        result.latency = profiler.do_bench(warmup=warmup, rep=rep, input_tensors=inputs)

    def choose(self, warmup: float = 25, rep: float = 100) -> AutotuneResult:
        """The fastest configuration, or with no tuning the first. A wrong result is an error, not a slow candidate."""
        if not timing.can_measure() or len(self.configs) == 1:
            best = next(self._candidates())
        else:
            results = list(self._candidates())
            for result in results:
                self._measure(result, warmup, rep)
            best = min(results, key=lambda result: result.latency or 0)
        best.kernel.update_tuner_result(best.latency or float("nan"), best.config, float("nan"))
        return best

    def run(self, warmup: float = 25, rep: float = 100, timeout: float = 180, **options: Any) -> AutotuneResult:
        best = self.choose(warmup, rep)
        if best.latency is None:
            self._measure(best, warmup, rep)
        if reference := self._profile_args.get("ref_prog"):
            inputs = self.inputs_for(best.kernel, best.config)
            best.ref_latency = best.kernel.get_profiler().do_bench(reference, warmup, rep, input_tensors=inputs)
        best.kernel.update_tuner_result(best.latency, best.config, best.ref_latency)
        return best

    __call__ = run


class AutoTuneImpl:
    """A jitted function under `@autotune`. A call that gives a tuned parameter itself is not tuned."""

    def __init__(self, jit_impl: JITImpl, configs: Any, **settings: Any) -> None:
        functools.update_wrapper(self, jit_impl.func)
        self.jit_impl = jit_impl
        self.func, self.signature = jit_impl.func, jit_impl.signature
        self.configs = configs
        self._settings = settings
        self._chosen: dict[Hashable, AutotuneResult] = {}

    def _tune(self, args: Sequence[Any], kwargs: dict[str, Any]) -> AutotuneResult:
        configs = self.configs(*args, **kwargs) if callable(self.configs) else self.configs
        tuner = AutoTuner(functools.partial(self.jit_impl.get_tir, *args, **kwargs), configs)
        given = {*list(self.signature.parameters)[: len(args)], *kwargs}
        given -= {*(self._settings.get("do_not_specialize") or ())}
        if tuner.configs and given & tuner.configs[0].keys():
            return AutotuneResult(self.jit_impl.compile(*args, **kwargs), {})
        tuner.set_compile_args(**self.jit_impl.options).set_profile_args(**self._settings)
        if self.jit_impl.mode == "eager" and any(hasattr(value, "shape") for value in args):
            tuner.inputs_for = lambda kernel, config: [
                value.clone() if hasattr(value, "clone") else value.copy() if hasattr(value, "copy") else value
                for value in self._arguments(AutotuneResult(kernel, config), args, kwargs)
            ]
        return tuner.choose(self._settings.get("warmup", 25), self._settings.get("rep", 100))

    def _result_for(self, args: Sequence[Any], kwargs: dict[str, Any]) -> AutotuneResult:
        key = self.jit_impl.form_of(args, kwargs)
        if key not in self._chosen:
            self._chosen[key] = self._tune(args, kwargs)
        return self._chosen[key]

    def _arguments(self, result: AutotuneResult, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        values = {name: value for name, value in result.config.items() if name != "pass_configs"}
        return self.jit_impl.run_time_arguments(result.kernel, tuple(args), {**kwargs, **values})

    def compile(self, *args: Any, **kwargs: Any) -> JITKernel:
        return self._result_for(args, kwargs).kernel

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self._result_for(args, kwargs)
        return result.kernel if self.jit_impl.mode == "lazy" else result.kernel(*self._arguments(result, args, kwargs))


def autotune(*, configs: Any, **settings: Any) -> Callable[[JITImpl], AutoTuneImpl]:
    return lambda jit_impl: AutoTuneImpl(jit_impl, configs, **settings)
