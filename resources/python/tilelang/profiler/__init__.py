"""Checking and timing a kernel on inputs that are made up for it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..utils.tensor import TensorSupplyType, get_tensor_supply, torch_assert_close
from .bench import do_bench


def _as_list(outputs: Any) -> list[Any]:
    return [] if outputs is None else list(outputs) if isinstance(outputs, (list, tuple)) else [outputs]


@dataclasses.dataclass
class Profiler:
    params: list[Any]
    result_idx: list[int]
    supply_type: TensorSupplyType
    func: Callable[..., Any]

    def __call__(self, *args: Any) -> Any:
        return self.func(*args)

    def _get_params(self, with_output: bool = False) -> list[Any]:
        return [param for i, param in enumerate(self.params) if with_output or i not in self.result_idx]

    def _get_inputs(
        self, with_output: bool = False, dynamic_symbolic_constraints: Mapping[str, int] | None = None
    ) -> list[Any]:
        sizes = dynamic_symbolic_constraints or {}
        supply = get_tensor_supply(self.supply_type)
        return [
            supply(dataclasses.replace(param, shape=[sizes.get(str(extent), extent) for extent in param.shape]))
            for param in self._get_params(with_output)
        ]

    def _run_both(self, reference: Callable[..., Any], inputs: Sequence[Any] | None) -> tuple[list[Any], list[Any]]:
        inputs = self._get_inputs() if inputs is None else inputs
        expected = _as_list(reference(*inputs))
        actual = _as_list(self.func(*inputs))
        assert len(actual) == len(expected), f"the kernel has {len(actual)} outputs, the reference {len(expected)}"
        return actual, expected

    def assert_allclose(
        self,
        reference_program: Callable[..., Any],
        input_tensors: Sequence[Any] | None = None,
        atol: float = 1e-2,
        rtol: float = 1e-2,
        max_mismatched_ratio: float = 0.01,
    ) -> None:
        for actual, expected in zip(*self._run_both(reference_program, input_tensors), strict=True):
            if expected is not None:
                names: dict[str, Any] = {"base_name": "the kernel", "ref_name": "the reference"}
                torch_assert_close(actual, expected, rtol, atol, max_mismatched_ratio, **names)

    def manual_assert_close(
        self, reference_program: Callable[..., Any], input_tensors: Any = None, manual_check_prog: Any = None
    ) -> None:
        manual_check_prog(*self._run_both(reference_program, input_tensors))

    def assert_consistent(self, repeat: int = 10) -> None:
        inputs = self._get_inputs()
        for _ in range(repeat):
            self.assert_allclose(self.func, inputs, atol=1e-8, rtol=1e-5, max_mismatched_ratio=0)

    def run_once(self, func: Callable[..., Any] | None = None) -> Any:
        return (func or self.func)(*self._get_inputs())

    def do_bench(
        self,
        func: Callable[..., Any] | None = None,
        warmup: float = 25,
        rep: float = 100,
        n_warmup: int = 0,
        n_repeat: int = 0,
        input_tensors: Sequence[Any] | None = None,
        dynamic_symbolic_constraints: Mapping[str, int] | None = None,
        **options: Any,
    ) -> Any:
        inputs = self._get_inputs(False, dynamic_symbolic_constraints) if input_tensors is None else input_tensors
        timed = func or self.func
        return do_bench(lambda: timed(*inputs), warmup, rep, **options)
