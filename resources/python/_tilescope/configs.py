"""TileLang's configurations, for the stand-in and the real one: of passes, and of an autotuner."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

# The keys that mean something to this compiler, with their module options.
_OPTIONS = {
    "enable_fast_math": "fast_math",
    "disable_warp_specialized": "disable_warp_specialization",
    "disable_tma_lower": "disable_tma",
    "disable_wgmma": "disable_wgmma",
    "disable_vectorize": "disable_vectorize",
    "disable_safe_memory_legalize": "disable_guards",
    "disable_thread_storage_sync": "disable_ordering",
}


def module_options(pass_configs: Mapping[Any, Any], compile_flags: Any = None) -> dict[str, Any]:
    settings = {key.partition(".")[2]: value for key, value in pass_configs.items()}
    options: dict[str, Any] = {option: bool(settings.get(key)) for key, option in _OPTIONS.items()}
    options["fast_math"] |= "use_fast_math" in f"{compile_flags} {settings.get('device_compile_flags')}"
    return options


def each_configuration(configs: Any) -> list[dict[str, Any]]:
    """An autotuner takes a list of them, or a mapping with the values of each parameter."""
    if not isinstance(configs, Mapping):
        return list(configs)
    return [dict(zip(configs, values, strict=True)) for values in itertools.product(*configs.values())]
