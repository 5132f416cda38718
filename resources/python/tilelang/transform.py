"""Pass configuration. Every key is accepted; _tilescope/configs.py has those that mean something here."""

from __future__ import annotations

from typing import Any

_KEYS = {
    "TL_DISABLE_SAFE_MEMORY_ACCESS": "tl.disable_safe_memory_legalize",
    "TIR_DISABLE_VECTORIZE": "tirx.disable_vectorize",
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


def simplify_prim_func(func: Any) -> Any:
    """Simplifying is the first pass of every compilation."""
    return func


apply_simplify = simplify_prim_func
