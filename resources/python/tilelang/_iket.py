"""TileLang's tool for marking events inside a kernel. Kernels compile without their marks, so none is recorded."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any


def mark(*args: Any, **kwargs: Any) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


session = range = payload = range_push = range_pop = mark


def event_table() -> dict[str, Any]:
    return {}


def runtime_payloads_enabled() -> bool:
    return False


def output_dir() -> None:
    return None


def output_path(name: str, directory: str = ".") -> Path:
    Path(directory).mkdir(parents=True, exist_ok=True)
    return Path(directory, name)


def trace_files(directory: str | None = None) -> list[Path]:
    return []
