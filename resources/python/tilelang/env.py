"""The settings that scripts read."""

import os
import sys

from .cache import disable_cache, enable_cache, is_cache_enabled  # noqa: F401

TILELANG_CACHE_DIR = os.environ.get("TILELANG_CACHE_DIR", os.path.expanduser("~/.tilelang/cache"))

env = sys.modules[__name__]
