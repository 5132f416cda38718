"""Tilescope starts this folder as a program, whose first argument is its task, as JSON."""

import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit("tilescope: kernels need Python 3.10 or later, and " + sys.executable + " is older; see --python")

if sys.path[0].endswith("_tilescope"):
    del sys.path[0]

from _tilescope import keeping_bytecode  # noqa: E402

with keeping_bytecode():
    from _tilescope import host

host.main(sys.argv[1])
