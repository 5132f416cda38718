"""`import tilelang.language as T`. docs/language.md lists what is supported."""

import contextlib
import typing

from _tilescope import ir
from _tilescope.library import CompileError, Diagnostic

from .._tracer.functions import Macro, PrimFunc, Ref, Var, macro, meta_class, prim_func  # noqa: F401
from .._tracer.trace import caller_span
from ..layout import Fragment, Layout  # noqa: F401
from . import dtypes, memory, scalars
from .annotations import *  # noqa: F403
from .annotations import IGNORED
from .buffers import *  # noqa: F403
from .dtypes import dtype  # noqa: F401
from .externs import *  # noqa: F403
from .kernel import *  # noqa: F403
from .loops import *  # noqa: F403
from .memory import *  # noqa: F403
from .random import *  # noqa: F403
from .scalars import *  # noqa: F403
from .sync import *  # noqa: F403
from .tiles import *  # noqa: F403
from .warps import *  # noqa: F403

inline = macro
PrimExpr = ir.Expr

globals().update(dtypes.BY_NAME, **memory.BY_NAME, **scalars.BY_NAME)
globals().update(dict.fromkeys(IGNORED, lambda *args, **kwargs: contextlib.nullcontext()))


class _UnknownOperation(CompileError, AttributeError):
    """Also an AttributeError, so that `hasattr(T, name)` answers."""


def __getattr__(name: str) -> typing.Any:
    import difflib

    close = difflib.get_close_matches(name, globals(), n=1, cutoff=0.8)
    hint = f"; did you mean T.{close[0]}?" if close else ""
    raise _UnknownOperation(Diagnostic("unsupported", f"T.{name} is not a supported operation{hint}", caller_span()))
