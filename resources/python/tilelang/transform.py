"""Pass configuration. Every key is accepted; those that mean something to this compiler become module options."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_KEYS = {
    "TL_DISABLE_SAFE_MEMORY_ACCESS": "tl.disable_safe_memory_legalize",
    "TIR_DISABLE_VECTORIZE": "tirx.disable_vectorize",
}

_OPTIONS = {
    "enable_fast_math": "fast_math",
    "disable_warp_specialized": "disable_warp_specialization",
    "disable_tma_lower": "disable_tma",
    "disable_wgmma": "disable_wgmma",
    "disable_vectorize": "disable_vectorize",
    "disable_safe_memory_legalize": "disable_guards",
    "disable_thread_storage_sync": "disable_ordering",
}


class _Key(str):
    @property
    def value(self) -> str:
        return str(self)


class _Keys(type):
    def __getattr__(cls, name: str) -> _Key:
        family, _, rest = name.partition("_")
        if family not in ("TL", "TIR", "CUDA"):
            raise AttributeError(name)
        return _Key(_KEYS.get(name) or f"{family.lower()}.{rest.lower()}")


class PassConfigKey(metaclass=_Keys):
    """`PassConfigKey.TL_ENABLE_FAST_MATH` is the string "tl.enable_fast_math", and so on."""


def module_options(pass_configs: Mapping[Any, Any], compile_flags: Any = None) -> dict[str, Any]:
    settings = {key.partition(".")[2]: value for key, value in pass_configs.items()}
    options: dict[str, Any] = {option: bool(settings.get(key)) for key, option in _OPTIONS.items()}
    options["fast_math"] |= "use_fast_math" in f"{compile_flags} {settings.get('device_compile_flags')}"
    return options


def simplify_prim_func(func: Any) -> Any:
    """Simplifying is the first pass of every compilation."""
    return func


apply_simplify = simplify_prim_func
