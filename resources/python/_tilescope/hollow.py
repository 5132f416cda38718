"""Spares a script's heavy torch work on the CPU while only its kernels' source is wanted.

An operation on large float tensors gives zeros of the right shape, in memory that is never touched. Index
arithmetic, and anything small, still happens, since the shapes of later kernels may follow from it.
"""

from __future__ import annotations

import math
from typing import Any

from _tilescope import own_check, tensors

_LARGE = 1 << 22  # elements
_LARGE_FOR_PRODUCTS = 1 << 16  # also for everything, once the values mean nothing anyway
_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "convolution", "_scaled_mm")


def install(torch: Any) -> None:
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves, tree_map_only

    def is_heavy(operation: Any, arguments: Any, options: dict[str, Any]) -> bool:
        small = operation.overloadpacket.__name__ in _PRODUCTS or not own_check.results_are_real
        limit = _LARGE_FOR_PRODUCTS if small else _LARGE
        operands = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]
        if operands:
            return any(operand.is_floating_point() and operand.numel() >= limit for operand in operands)
        shapes = [argument for argument in arguments if isinstance(argument, list)]
        is_float = (options.get("dtype") or torch.float32).is_floating_point
        return bool(shapes) and math.prod(shapes[0]) >= (limit if is_float else 16 * _LARGE)

    def moved(tensor: Any, device: str) -> Any:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)

    def hollow(shaped: Any) -> Any:
        tensor = moved(shaped, "cpu")
        tensors.clear(tensor)
        return tensor

    class Mode(TorchDispatchMode):
        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # skipping it would import it, which takes seconds

        def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
            options = options or {}
            if operation.is_view or not is_heavy(operation, arguments, options):
                return operation(*arguments, **options)
            if operation._schema.is_mutable:
                changes_shape = torch.Tag.inplace_view in operation.tags or "out" in options
                return operation(*arguments, **options) if changes_shape else arguments[0]
            shapes, keywords = tree_map_only(torch.Tensor, lambda x: moved(x, "meta"), (arguments, options))
            if "device" in keywords:
                keywords["device"] = torch.device("meta")
            try:
                return tree_map_only(torch.Tensor, hollow, operation(*shapes, **keywords))
            except RuntimeError:  # its shape depends on the values, or the script has made a mistake
                return operation(*arguments, **options)

    Mode().__enter__()
