"""The process in which the installed TileLang compiles and runs one kernel, for `tilescope compare`.

app/session/second_opinion/real_tilelang.cpp is the other end.
"""

from __future__ import annotations

import importlib.util
import os
import resource
import sys

from _tilescope import frames, parent


def prepare(wanted: str) -> None:
    """Imports TileLang, and sets it to wait for the kernel with that identity in the script that is about to run."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.path[:] = [folder for folder in sys.path if os.path.join(folder, "") != frames.STAND_INS]
    os.environ["TILELANG_DISABLE_CACHE"] = "1"  # a cached kernel goes through no pass
    if not importlib.util.find_spec("tilelang"):
        parent.send("absent", python=sys.executable)
        sys.exit()
    try:
        version = importlib.import_module("tilelang").__version__
        from _tilescope.real import search

        search.install(wanted)
    except Exception as error:
        parent.send("unusable", python=sys.executable, message=f"{type(error).__name__}: {error}")
        sys.exit()
    parent.send("version", version=version)
