"""Scalar expressions, which TVM and TileLang spell alike but for constants and variables."""

from typing import Any

from _tilescope import ir
from tilelang import language
from tilelang._missing import Missing

Buffer = ir.Buffer
var = language.Var


def const(value: Any, dtype: Any = None) -> ir.Expr:
    return ir.cast(dtype or type(value), value)


def __getattr__(name: str) -> Any:
    return vars(language).get(name) or Missing.attribute(__name__, name)
