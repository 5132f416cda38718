from typing import Any

from ..._missing import Missing
from . import driver  # noqa: F401


def __getattr__(name: str) -> Any:
    return Missing.attribute(__name__, name)
