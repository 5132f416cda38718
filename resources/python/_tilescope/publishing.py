"""Decides which of the kernels that a script traces or compiles are its own, and tells the parent of them."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
from collections.abc import Callable, Iterator

from _tilescope import devices, identity, library, own_check, parent

_BACKGROUND = 10  # a niceness

on_traced: list[Callable[[], None]] = []
is_muted = False
_declared: list[Callable[[], str]] = []
_published: set[int] = set()


class Kernel:
    """A module, which the library keeps for as long as the process lives."""

    def __init__(self, module_text: str) -> None:
        devices.device()  # the kernel's target depends on it
        self.described = library.declare("kernel_open", ctypes.c_char_p)(module_text.encode())
        self.handle: int = self.described["kernel"]
        self.index: int | None = None  # among the script's kernels
        self._identity = identity.by_text.get(module_text)

    def lower(self) -> None:
        library.declare("kernel_lower", ctypes.c_void_p)(self.handle)

    def publish(self) -> None:
        """Makes it one of the script's kernels."""
        known_as = json.dumps(vars(self._identity)) if self._identity else ""
        self.index = library.declare("kernel_publish", ctypes.c_void_p, ctypes.c_char_p)(self.handle, known_as.encode())
        if parent.mode == "trace" and not _published:
            _yield_to_parent()
        _published.add(self.handle)


def _yield_to_parent() -> None:
    """The user now waits for the kernel's views, not for the rest of the script. Each thread has its own priority."""
    with contextlib.suppress(PermissionError):  # one of them is lower already
        os.setpriority(os.PRIO_PGRP, 0, os.nice(_BACKGROUND))


def can_compile(module_text: str) -> bool:
    """Tries, without making the kernel one of the script's."""
    try:
        Kernel(module_text).lower()
    except library.CompileError:
        return False
    return True


def declare(get_text: Callable[[], str]) -> None:
    """Notes a traced kernel. If the script ends without compiling any, these are its kernels."""
    if parent.mode != "run" and not is_muted:
        _declared.append(get_text)
        for observer in on_traced:
            observer()


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """For code that runs only to define a factory: its own kernels are neither published nor run."""
    global is_muted
    is_muted = True
    try:
        yield
    finally:
        is_muted = False
        own_check.forget_calls()


def publish_declared() -> bool:
    """Returns whether the script has a kernel."""
    if not _published:
        while _declared:
            Kernel(_declared.pop(0)()).publish()
    return bool(_published)


def publish_made(make: Callable[[], object]) -> None:
    """Publishes the kernel that `make` compiles, takes from a cache, or only traces."""
    _declared.clear()
    before = len(_published)
    for part in getattr(make(), "__dict__", {}).values():
        if isinstance(part, Kernel):
            part.publish()
            return
    if _declared and len(_published) == before:
        Kernel(_declared.pop()()).publish()
