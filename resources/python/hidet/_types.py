"""The types that annotations and declarations name."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from _tilescope import ir
from _tilescope.dtype import DType
from _tilescope.library import error

if TYPE_CHECKING:
    from ._layouts import DataLayout

SHORT_NAMES = {
    **{f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "tf32": "tfloat32",
    "f8e4m3": "float8_e4m3",
    "f8e5m2": "float8_e5m2",
    "boolean": "bool",
}


@dataclasses.dataclass(frozen=True)
class DataType:
    """`f32(x)` converts, `f32[m, n]` is a tensor type and `~f32` a pointer type."""

    name: DType

    def __call__(self, value: Any) -> Any:
        from ._values import Scalar, unwrap

        return Scalar(ir.cast(self.name, unwrap(value)))

    def __getitem__(self, shape: Any) -> TensorType:
        return TensorType(self, shape if isinstance(shape, (tuple, list)) else (shape,))

    def __invert__(self) -> PointerType:
        return PointerType(self)

    def __str__(self) -> str:
        return self.name

    @property
    def nbytes(self) -> int:
        return self.name.bytes

    @property
    def nbits(self) -> int:
        return self.name.bits

    @property
    def zero(self) -> Any:
        return self(0)

    @property
    def one(self) -> Any:
        return self(1)

    @property
    def min_value(self) -> Any:
        return self(ir.finite_limit(self.name, highest=False))

    @property
    def max_value(self) -> Any:
        return self(ir.finite_limit(self.name, highest=True))

    def is_float(self) -> bool:
        return self.name.is_float

    def is_integer(self) -> bool:
        return "int" in self.name


@dataclasses.dataclass(frozen=True)
class PointerType:
    base_type: DataType


@dataclasses.dataclass(frozen=True)
class TensorType:
    dtype: DataType
    shape: Any = None
    layout: DataLayout | None = None

    def __invert__(self) -> TensorType:
        return self  # a tensor is passed as a pointer anyway


def data_type(value: Any) -> DataType:
    if isinstance(value, DataType):
        return value
    return DataType(DType(SHORT_NAMES.get(value, value)))


def tensor_type(dtype: Any, shape: Any = None, layout: DataLayout | None = None) -> TensorType:
    if shape is None and layout is None:
        raise error("shape", "a tensor needs a shape or a layout")
    return TensorType(data_type(dtype), shape, layout)


DATA_TYPES = {name: data_type(name) for pair in SHORT_NAMES.items() for name in pair if name != "bool"}
void_p = ~data_type("uint8")
