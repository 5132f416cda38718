"""What tells one of a script's kernels from the others, in words that hold under the real TileLang too.

The script runs once with the stand-ins and once with TileLang, and need not make the same kernels in the same order:
an autotuner may choose otherwise. So a kernel is known by where its function is defined, and by the plain values that
went into tracing it. A value that only one of the two runs can describe is left out of the comparison.
"""

from __future__ import annotations

import dataclasses
import dis
import enum
import functools
import numbers
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from _tilescope import frames
from _tilescope.definitions import closure_of
from _tilescope.dtype import DType
from _tilescope.library import CompileError

_DEEPEST = 6
_LONGEST = 64
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]
_FLAG_BITS = int(sys.version_info >= (3, 11))  # in its argument


@dataclasses.dataclass
class Identity:
    place: str  # FILE:LINE of the function
    facts: dict[str, str]
    twins: int = 0  # how many other kernels with the same place and facts were traced before it
    options: dict[str, Any] | None = None  # what it was compiled with; None if it was only traced

    def differences(self, other: Identity) -> list[str]:
        """The names of the facts on which the two disagree."""
        return [name for name, fact in self.facts.items() if other.facts.get(name, fact) != fact]

    def resembles(self, other: Identity) -> bool:
        return self.place == other.place and not self.differences(other)


by_text: dict[str, Identity] = {}  # of the stand-in's kernels, by the text of their source snapshots
_traces: dict[str, list[str]] = {}


@functools.cache
def _global_names(code: types.CodeType) -> frozenset[str]:
    # dis.get_instructions would take a fifth of the time that tracing does.
    own, high = set(), 0
    for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            own.add(code.co_names[(high | low) >> _FLAG_BITS])
        high = (high | low) << 8 if operation == dis.EXTENDED_ARG else 0
    return frozenset(own.union(*(_global_names(inner) for inner in code.co_consts if type(inner) is types.CodeType)))


def _surroundings(function: Any) -> dict[str, Any]:
    names = _global_names(function.__code__) & function.__globals__.keys()
    return {**{name: function.__globals__[name] for name in sorted(names)}, **closure_of(function)}


def _word(text: str) -> str:
    try:
        return DType(text).stored
    except CompileError:
        return repr(text)


def _facts(name: str, value: Any, within: tuple[int, ...] = ()) -> Iterator[tuple[str, str]]:
    value = vars(value).get("orig_func", value) if type(value).__name__ == "Macro" else value
    is_users = frames.is_users(getattr(sys.modules.get(type(value).__module__), "__file__", None) or "<")
    parts: Mapping[Any, Any] = {}
    if isinstance(value, enum.Enum):
        parts = {"name": value.name} if is_users else {}
    elif value is None or isinstance(value, numbers.Real):
        yield name, str(value)
    elif type(value) is str or (isinstance(value, str) and hasattr(value, "bits")):
        yield name, _word("".join(value))
    elif type(value).__name__ == "dtype":  # torch's
        yield name, _word(str(value).removeprefix("torch."))
    elif isinstance(value, (list, tuple)):
        parts = dict(enumerate(value))
    elif isinstance(value, dict):
        parts = {key: item for key, item in value.items() if type(key) in (str, int)}
    elif isinstance(value, types.FunctionType) and frames.is_users(value.__code__.co_filename):
        yield name, f"the function at line {value.__code__.co_firstlineno}"
        parts = _surroundings(value)
    elif is_users:
        parts = getattr(value, "__dict__", {})
    if id(value) not in within and len(within) < _DEEPEST:
        for key, part in list(parts.items())[:_LONGEST]:
            yield from _facts(f"{name}.{key}", part, (*within, id(value)))


def of_function(function: Any, values: Mapping[str, Any]) -> Identity:
    """`values` are the compile-time arguments of an eager function."""
    named = {**_surroundings(function), **values, "defaults": function.__defaults__}
    facts = {key: fact for name, value in named.items() for key, fact in _facts(name, value, (id(function),))}
    return Identity(f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}", facts)


def with_tensors(identity: Identity, tensors: Mapping[int, tuple[str, Sequence[Any]]]) -> Identity:
    """`tensors` are the type and shape of the parameters, by position. Only constant extents count."""
    facts = dict(identity.facts)
    for position, (dtype, shape) in tensors.items():
        facts[f"the type of parameter {position}"] = _word(dtype)
        facts.update({f"extent {i} of parameter {position}": str(n) for i, n in enumerate(shape) if type(n) is int})
    return dataclasses.replace(identity, facts=facts)


def count_twins(identity: Identity, text: str) -> Identity:
    """`text` is the traced kernel, in any form that tells different ones apart."""
    texts = _traces.setdefault(repr((identity.place, identity.facts)), [])
    if text not in texts:
        texts.append(text)
    return dataclasses.replace(identity, twins=texts.index(text))
