"""The scalar types, as `T.float16` and so on. One that the compiler lacks is refused where a kernel uses it."""

from _tilescope.dtype import DType

dtype = DType

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (4, 8, 16, 32, 64)]
_FLOATS = ["float16", "bfloat16", "tfloat32", "float32", "float64", "float4_e2m1fn", "float4_e2m1_unpacked"]
_FLOATS += ["float6_e2m3fn", "float6_e3m2fn", "float8_e8m0fnu"]
_FLOATS += [f"float8_{form}" for form in ("e4m3", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")]
_VECTORS = [f"{name}x{lanes}" for name in _INTEGERS + _FLOATS for lanes in (2, 4, 8, 16)]
_OTHERS = ["bool", "handle", "short", "int", "uint", "long", "ulong", "half", "float", "double"]

BY_NAME = {name: DType(name) for name in _INTEGERS + _FLOATS + _VECTORS + _OTHERS}
globals().update(BY_NAME)


class _TorchNames(dict[object, DType]):
    def __missing__(self, torch_type: object) -> DType:
        return DType(torch_type)


_TORCH_DTYPE_TO_STR = _TorchNames()
