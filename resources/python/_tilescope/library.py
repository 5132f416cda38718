"""Loads libtilescope and calls its C interface. app/capi/json_call.h describes the convention."""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

_CHECKOUT = Path(__file__).resolve().parents[3]

lib = ctypes.CDLL(os.environ.get("TILESCOPE_LIBRARY") or str(_CHECKOUT / "build" / "lib" / "libtilescope.so"))
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False)


class Span(NamedTuple):
    """A place in a user's file. Lines and columns count from 1; line 0 means no place."""

    file: str = ""
    line: int = 0
    column: int = 0
    end_line: int = 0

    def prefix(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: " if self.line else ""


@dataclasses.dataclass(frozen=True)
class Diagnostic:
    kind: str
    message: str
    span: Span = Span()
    notes: tuple[tuple[Span, str], ...] = ()

    def __str__(self) -> str:
        lines = [f"{self.span.prefix()}error: [{self.kind}] {self.message}"]
        lines += [f"{span.prefix()}note: {message}" for span, message in self.notes]
        return "\n".join(lines)


class CompileError(RuntimeError):
    """A mistake in a kernel or in a call of one."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic

    def __str__(self) -> str:
        return str(self.diagnostic)

    def place_at(self, span: Span) -> None:
        """Gives the error a place if it has none."""
        if not self.diagnostic.span.line:
            self.diagnostic = dataclasses.replace(self.diagnostic, span=span)

    def add_note_at(self, span: Span, message: str) -> None:
        self.diagnostic = dataclasses.replace(self.diagnostic, notes=(*self.diagnostic.notes, (span, message)))


def error(kind: str, message: str, span: Span | None = None) -> CompileError:
    return CompileError(Diagnostic(kind, message, span or Span()))


def _unpack(text: bytes) -> Any:
    response = json.loads(text.decode())
    if "result" in response:
        return response["result"]
    fault = response["error"]
    notes = tuple((Span(*span), message) for span, message in fault["notes"])
    raise CompileError(Diagnostic(fault["kind"], fault["message"], Span(*fault["span"]), notes))


@functools.cache
def declare(name: str, *argtypes: Any) -> Callable[..., Any]:
    """The C function `tilescope_NAME`, as a callable that returns its result or raises its error."""
    function = lib[f"tilescope_{name}"]
    function.argtypes = argtypes
    function.restype = ctypes.c_char_p
    return lambda *arguments: _unpack(function(*arguments))


def as_json(value: Any) -> bytes:
    return _ENCODER.encode(value).encode(errors="replace")


def call(name: str, request: Any) -> Any:
    """Calls a C function whose only argument is JSON text."""
    return declare(name, ctypes.c_char_p)(as_json(request))
