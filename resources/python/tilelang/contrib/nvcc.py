"""The compute capability of the chosen target."""

from typing import Any

from _tilescope import devices


def get_target_compute_version(target: Any = None) -> str:
    return "{}.{}".format(*devices.device().compute_capability)


def parse_compute_version(compute_version: str) -> tuple[int, int]:
    major, minor = compute_version.split(".")
    return int(major), int(minor)
