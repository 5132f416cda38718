"""A target is its description. Tilescope's own options choose the GPU."""

import contextlib
from typing import Any


class Target(contextlib.nullcontext):
    def __init__(self, target: Any, host: Any = None) -> None:
        super().__init__()
        self._description = target.get("kind", "") if isinstance(target, dict) else str(target)

    def __str__(self) -> str:
        return self._description
