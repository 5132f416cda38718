"""Compilation is quick enough that nothing is kept on disk, so there is no cache to switch or to clear."""

from .jit import compile as cached  # noqa: F401


def clear_cache() -> None:
    pass


enable_cache = disable_cache = clear_cache


def is_cache_enabled() -> bool:
    return False
