"""TileLang's cache of kernels. Ours holds only what NVRTC made of a text, so it never needs switching or clearing."""

from .jit import compile as cached  # noqa: F401


def clear_cache() -> None:
    pass


enable_cache = disable_cache = clear_cache


def is_cache_enabled() -> bool:
    return False
