"""What the stand-in packages share, and the host that runs a script. None of it holds compiler logic."""

import contextlib
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def keeping_bytecode() -> Iterator[None]:
    """For our own modules, whatever holds for the script's. Compiling them would be most of each start."""
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    try:
        yield
    finally:
        sys.dont_write_bytecode = before
