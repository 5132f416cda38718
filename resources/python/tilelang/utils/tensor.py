"""Making and comparing torch tensors."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

from _tilescope import own_check
from _tilescope.dtype import DType
from _tilescope.library import error

from .._tracer.trace import caller_span


class TensorSupplyType(enum.Enum):
    Integer = 1
    Uniform = 2
    Normal = 3
    Randn = 4
    Zero = 5
    One = 6
    Auto = 7


def map_torch_type(intype: Any) -> Any:
    return DType(intype).as_torch()


def is_float8_dtype(dtype: Any) -> bool:
    return "float8" in str(dtype)


def get_tensor_supply(supply_type: TensorSupplyType = TensorSupplyType.Integer) -> Callable[[Any], Any]:
    """A function from a kernel's parameter to a tensor for it."""

    def supply(param: Any) -> Any:
        import torch

        dtype = DType(param.dtype)
        if not param.shape or not all(isinstance(extent, int) for extent in param.shape):
            message = f"no input can be made up for a parameter of shape {param.shape}; pass the inputs instead"
            raise error("shape", message, caller_span())
        if dtype.bits == 4:
            shape = [*param.shape[:-1], param.shape[-1] // 2]
            return torch.randint(256, shape, dtype=torch.uint8, device="cuda").view(dtype.as_torch())
        # Drawn as TileLang draws them, so that a seeded script has the same inputs under both compilers.
        drawn_as_is = supply_type is TensorSupplyType.Auto and dtype in ("float16", "bfloat16")
        values = torch.empty(param.shape, dtype=dtype.as_torch() if drawn_as_is else torch.float32, device="cuda")
        if supply_type in (TensorSupplyType.Zero, TensorSupplyType.One):
            values.fill_(supply_type is TensorSupplyType.One)
        elif supply_type is TensorSupplyType.Integer or not dtype.is_float:
            values.random_(0 if dtype.startswith(("uint", "bool")) else -2, 2 if dtype == "bool" else 3)
        elif supply_type is TensorSupplyType.Randn:
            values.normal_()
        elif supply_type is TensorSupplyType.Normal:
            values.normal_(-1, 1)
        else:
            values.uniform_(-1, 1)
        return values.to(dtype.as_torch())

    return supply


@own_check.comparison
def torch_assert_close(
    tensor_a: Any,
    tensor_b: Any,
    rtol: float = 1e-2,
    atol: float = 1e-3,
    max_mismatched_ratio: float = 0.001,
    verbose: bool = False,
    equal_nan: bool = True,
    base_name: str = "LHS",
    ref_name: str = "RHS",
    **checks: bool,
) -> bool:
    """TileLang's own check, which forgives a share of the elements. Verify forgives none."""
    import torch

    if tensor_a.shape != tensor_b.shape:
        raise AssertionError(f"{base_name} has the shape {tuple(tensor_a.shape)}, {ref_name} {tuple(tensor_b.shape)}")
    wide = torch.float32 if tensor_a.is_floating_point() and tensor_a.element_size() <= 4 else torch.float64
    actual, expected = tensor_a.to(wide), tensor_b.to(tensor_a.device, wide)
    wrong = ~torch.isclose(actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan)
    count = int(wrong.sum())
    if count > int(wrong.numel() * max_mismatched_ratio):
        first = tuple(wrong.nonzero()[0].tolist())
        raise AssertionError(
            f"{count} of {wrong.numel()} elements differ (rtol={rtol}, atol={atol}); "
            f"at {first} {base_name} has {actual[first].item()} and {ref_name} has {expected[first].item()}"
        )
    return True
