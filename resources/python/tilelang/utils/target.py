"""The one target that there is."""

from typing import Any


def determine_target(target: Any = "auto", return_object: bool = False) -> Any:
    return "cuda" if target == "auto" else target


def check_cuda_availability() -> bool:
    return True


def check_hip_availability() -> bool:
    return False
