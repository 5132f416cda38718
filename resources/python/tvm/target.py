"""A target is its description. Tilescope's own options choose the GPU."""

from typing import Any


def Target(target: Any, host: Any = None) -> Any:
    return target
