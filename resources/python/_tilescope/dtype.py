"""Scalar types. Each is one object that is also its name, so it can be compared with `is` or with a string."""

from __future__ import annotations

import re
from typing import Any, ClassVar

from _tilescope.library import error

_ALIASES = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "int": "int32",
    "long": "int64",
    "short": "int16",
    "uint": "uint32",
    "ulong": "uint64",
    "e4m3_float8": "float8_e4m3",
    "float4_e2m1fn_x2": "float4_e2m1fn",
    "e5m2_float8": "float8_e5m2",
}
# Types that the IR stores as another.
_STORED_AS = {"float4_e2m1_unpacked": "float4_e2m1fn", "float8_e4m3": "float8_e4m3fn", "tfloat32": "float32"}
# Types that the builder encodes in bytes, with the torch type that holds those.
_ENCODED = {"float4_e2m1fn": "float4_e2m1fn_x2", "float8_e8m0fnu": "float8_e8m0fnu", "int4": "int8", "uint4": "uint8"}
_NAME = re.compile(
    r"(?:(?:u?int|[bt]?float)(?P<bits>\d+)(?:_[a-z\d_]+?)?|bool|handle|mbarrier|void)(?:x(?P<lanes>\d+))?"
)


def _name_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, type):  # Python's and NumPy's scalar types
        return value.__name__.rstrip("_")
    return str(value).removeprefix("torch.")


class DType(str):
    """Made from a name or from a Python, NumPy or torch type. Calling it converts a value, or joins several."""

    _made: ClassVar[dict[str, DType]] = {}
    bits: int
    lanes: int

    def __new__(cls, value: Any) -> DType:
        name = _name_of(value)
        name = _ALIASES.get(name, name)
        if name not in cls._made:
            parts = _NAME.fullmatch(name)
            if not parts:
                raise error("type", f"{value!r} is not a data type")
            made = super().__new__(cls, name)
            made.bits = int(parts["bits"] or (8 if name.startswith("bool") else 64))
            made.lanes = int(parts["lanes"] or 1)
            cls._made[name] = made
        return cls._made[name]

    @property
    def bytes(self) -> int:
        return (self.bits * self.lanes + 7) // 8

    itemsize = bytes

    @property
    def stored(self) -> str:
        """The name of the type in the IR."""
        return _STORED_AS.get(self, str(self))

    @property
    def is_float(self) -> bool:
        return "float" in self

    @property
    def is_encoded(self) -> bool:
        return self.stored in _ENCODED

    def with_lanes(self, lanes: int) -> DType:
        if lanes == self.lanes:
            return self
        scalar = self.removesuffix(f"x{self.lanes}")
        return DType(scalar if lanes == 1 else f"{scalar}x{lanes}")

    def as_torch(self) -> Any:
        import torch

        return getattr(torch, _ENCODED.get(self.stored, self.stored))

    def __call__(self, *values: Any) -> Any:
        from _tilescope import ir

        if not values:
            return ir.variable("value", self)
        return ir.cast(self, values[0]) if len(values) == 1 else ir.vector(self, values)
