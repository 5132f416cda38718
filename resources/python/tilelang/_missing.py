"""Parts of TileLang and TVM that files import but rarely need. Importing one works; using it is refused."""

from __future__ import annotations

import functools
import importlib.machinery
import types
from typing import Any

from ._tracer.trace import unsupported

_MISSING = tuple(
    f"{name}."
    for name in (
        "tilelang.analysis", "tilelang.backend", "tilelang.carver", "tilelang.contrib", "tilelang.cuda",
        "tilelang.engine", "tilelang.intrinsics", "tilelang.primitives", "tilelang.quantize", "tilelang.rocm",
        "tilelang.tileop", "tilelang.tools", "tilelang.utils", "tvm",
    )
)  # fmt: skip


# Names that we have, by the packages that TileLang has kept them under. The first match counts.
_HOMES: list[tuple[str | tuple[str, ...], str, dict[str, str]]] = [
    ("tilelang.intrinsics.", "tilelang._mma", {"get_swizzle_layout": "get_swizzle_layout_in_row"}),
    ("tilelang.cuda.", "tilelang._mma", {}),
    (("tilelang.cuda.language.", "tilelang.primitives.", "tilelang.tileop."), "tilelang.language", {}),
    ("tilelang.engine.param.", "tilelang.jit.kernel", {}),
    (("tilelang.backend.", "tilelang.cuda.", "tilelang.rocm."), "tilelang.utils.target", {}),
]


def _attribute_of(module: str, name: str) -> Any:
    if (module, name) == ("tilelang.tools.cuda", "iket"):
        return importlib.import_module("tilelang._iket")
    for packages, home, renamed in _HOMES:
        belongs = f"{module}.".startswith(packages) and not name.startswith("_")
        if belongs and (found := getattr(importlib.import_module(home), renamed.get(name, name), None)):
            return found
    return Missing.attribute(module, name)


class Missing:
    def __init__(self, name: str) -> None:
        self._name = name

    @staticmethod
    def attribute(owner: str, name: str) -> Missing:
        if name.startswith(("__", "pytest")) or name == "_name":
            raise AttributeError(name)
        return Missing(f"{owner}.{name}")

    def __getattr__(self, name: str) -> Missing:
        return self.attribute(self._name, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise unsupported(f"{self._name} is not supported")

    def __or__(self, other: Any) -> Missing:  # in annotations
        return self

    __ror__ = __or__


class Finder:
    """Goes last on `sys.meta_path`, so it only sees modules that do not exist."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        loader: Any = self
        return (
            importlib.machinery.ModuleSpec(name, loader, is_package=True) if f"{name}.".startswith(_MISSING) else None
        )

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return _MissingModule(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(_attribute_of, module.__name__)


class _MissingModule(types.ModuleType):
    """`from package import name` cannot tell a function from a module, so a missing module is both."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return Missing(self.__name__)()
