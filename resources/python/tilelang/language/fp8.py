"""The FP8 types of NVIDIA's GPUs."""

from typing import Any

from _tilescope.dtype import DType


def determine_fp8_type(fp8_format: str = "e4m3") -> DType:
    return DType({"e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}[fp8_format])


def determine_torch_fp8_type(fp8_format: str = "e4m3") -> Any:
    return determine_fp8_type(fp8_format).as_torch()
