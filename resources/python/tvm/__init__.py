"""The little of TVM that TileLang kernels use: data types and scalar expressions."""

import sys
from typing import Any

from _tilescope.dtype import DType as DataType  # noqa: F401
from tilelang import testing
from tilelang._missing import Missing

from . import target, tirx  # noqa: F401

ir = te = tir = tirx
sys.modules.update({"tvm.ir": tirx, "tvm.te": tirx, "tvm.tir": tirx, "tvm.testing": testing})


def __getattr__(name: str) -> Any:
    return Missing.attribute(__name__, name)
