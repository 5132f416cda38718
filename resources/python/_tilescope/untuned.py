"""Outside `run`, a script's references need only be right. Tuning and compiling them would take most of its time."""

from __future__ import annotations

from typing import Any

from _tilescope import cuda_on_cpu, imports, timing


def _tune_nothing(triton: Any) -> None:
    autotune = triton.autotune
    triton.autotune = lambda configs, *arguments, **options: autotune(list(configs)[:1], *arguments, **options)


def _time_once(testing: Any) -> None:
    def do_bench(
        fn: Any, warmup: Any = 0, rep: Any = 0, grad_to_none: Any = None, quantiles: Any = None, **_: Any
    ) -> Any:
        (time,) = timing.benchmark(fn)
        return [time] * len(quantiles) if quantiles and len(quantiles) > 1 else time

    testing.do_bench = do_bench


def install() -> None:
    imports.when_imported("torch", cuda_on_cpu.compile_nothing)
    imports.when_imported("triton", _tune_nothing)
    imports.when_imported("triton.testing", _time_once)
