"""As much of Hidet's operator API as it takes to reach the script inside a template-based operator."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from _tilescope import ir
from _tilescope.library import error

from ._host import Tensor, empty
from ._types import DataType
from ._values import Scalar, type_of


@dataclasses.dataclass(frozen=True)
class TensorNode:
    """A compute definition. Only its shape and type are needed, since the script is what runs."""

    name: str
    shape: tuple[int, ...]
    dtype: DataType

    def __getitem__(self, indices: Any) -> Scalar:
        return Scalar(ir.variable(self.name, self.dtype.name))


def input_like(tensor: Tensor, name: str) -> TensorNode:
    return TensorNode(name, tensor.shape, tensor.dtype)


def reduce(shape: Sequence[int], fcompute: Callable[..., Any], reduce_type: str = "sum", **options: Any) -> Any:
    return fcompute(*(Scalar(ir.variable("index")) for _ in shape))


def compute(name: str, shape: Sequence[int], fcompute: Callable[..., Any]) -> TensorNode:
    return TensorNode(name, tuple(shape), type_of(reduce(shape, fcompute)))


class Task:
    def __init__(
        self, name: str, inputs: Sequence[TensorNode], outputs: Sequence[TensorNode], attributes: Any = None, **_: Any
    ) -> None:
        self.name = name
        self.inputs = list(inputs)
        self.outputs = list(outputs)
        self.attrs = attributes or {}

    def implement_cuda(self, working_dir: str) -> Any:
        raise error(
            "unsupported", f"the task '{self.name}' has no script of its own, and rule-based scheduling is Hidet's"
        )


class Operator:
    def __init__(self, inputs: Sequence[Tensor], attributes: Any, task: Task) -> None:
        self.inputs = list(inputs)
        self.attrs = attributes
        self.task = task
        self.outputs = [empty(node.shape, node.dtype, self.inputs[0].device) for node in task.outputs]
        task.implement_cuda(".").build()(*self.inputs, *self.outputs)
