"""The link to the Tilescope process that started this one. Under `tilescope run` there is none."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
from typing import Any

from _tilescope import library

# "run": nobody watches. "record": kernel calls are recorded, and run. "trace": kernel calls do nothing.
mode = "run"


def connect() -> None:
    global mode
    library.declare("parent_connect")()
    mode = "trace"
    os.register_at_fork(after_in_child=_disconnect)


def execute_calls() -> None:
    global mode
    library.declare("parent_execute_calls")()
    mode = "record"


def _disconnect() -> None:
    global mode
    library.declare("parent_disconnect")()
    mode = "run"


def receive() -> Any:
    return library.declare("parent_receive")()


def flush_output() -> None:
    """The script may have closed its streams, or replaced them with anything."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


@functools.cache
def say_once(text: str) -> None:
    """To the user, among the script's own output."""
    print(f"tilescope: {text}", file=sys.stderr)


def send(kind: str, data: int | None = None, /, **fields: Any) -> None:
    """`data` is the address of the elements that the field `tensor` describes."""
    if mode == "run":
        return
    # The parent may end this process at any message, and what was printed before belongs to the user.
    flush_output()
    body = library.as_json({"type": kind, **fields})
    library.declare("parent_send", ctypes.c_char_p, ctypes.c_void_p)(body, data)


def encode(diagnostic: library.Diagnostic, warning: bool = False) -> dict[str, Any]:
    return {**vars(diagnostic), "warning": warning}
