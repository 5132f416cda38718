"""Tilescope's stand-in for TileLang. It traces kernels for Tilescope's own compiler."""

import sys
from typing import Any

from _tilescope.dtype import DType as DataType  # noqa: F401

from . import _missing, cache, carver, contrib, env, language, layout, math, profiler, testing, transform, utils  # noqa: F401
from .autotuner import autotune  # noqa: F401
from .cache import cached, clear_cache, disable_cache, enable_cache, is_cache_enabled  # noqa: F401
from .jit import JITKernel, compile, jit, par_compile  # noqa: F401
from .language import dtypes  # noqa: F401
from .layout import Fragment, Layout  # noqa: F401
from .math import cdiv, next_power_of_2  # noqa: F401
from .profiler import Profiler  # noqa: F401
from .transform import PassConfigKey  # noqa: F401
from .utils import TensorSupplyType  # noqa: F401

__version__ = "0.1.13"

sys.meta_path.append(_missing.Finder())

# Modules that are packages in TileLang.
for _module, _parts in {
    "autotuner": ("capture", "param", "tuner"),
    "layout": ("fragment", "layout", "swizzle"),
    "transform": ("pass_config", "simplify"),
}.items():
    sys.modules.update({f"{__name__}.{_module}.{part}": sys.modules[f"{__name__}.{_module}"] for part in _parts})

lazy_jit = jit


def lower(func: Any, target: Any = "auto", **options: Any) -> JITKernel:
    """Scripts call this for its `kernel_source`."""
    return compile(func, target=target)


def set_log_level(level: Any) -> None:
    """Nothing is logged."""


def __getattr__(name: str) -> Any:
    if name == "tvm":
        import tvm

        return tvm
    if name in ("engine", "tools", "analysis", "register_cuda_postproc"):
        return _missing.Missing(f"tilelang.{name}")
    raise AttributeError(f"module 'tilelang' has no attribute '{name}'")
