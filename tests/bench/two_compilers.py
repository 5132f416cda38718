"""One script under Tilescope and under the real TileLang, each in a process of its own."""

import math
import subprocess
import sys
import tempfile
from multiprocessing import Pipe
from pathlib import Path

from gpu_timing import CHECKOUT

CONTENDER = Path(__file__).with_name("contender.py")
# The norm of the difference over that of the tensor. An FP8 output that rounds the other way is off by a tenth.
AGREEMENT = 1e-2


class Failure(Exception):
    """A script failed, or its results were not the same under both compilers."""


class Contender:
    """A process in which one compiler runs one script."""

    def __init__(self, command, script, cleanup):
        self._log = cleanup.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        self._connection, theirs = Pipe()
        with theirs:
            command = [*command, str(theirs.fileno()), script]
            process = subprocess.Popen(command, stdout=self._log, stderr=self._log, pass_fds=[theirs.fileno()])
        cleanup.callback(process.kill)

    def wait_until_ready(self):
        try:
            self.calls = self._connection.recv()
        except EOFError:
            self._log.seek(0)
            raise Failure(self._log.read()[-1500:]) from None

    def replay(self, index):
        self._connection.send(index)
        return self._connection.recv()


def under_tilescope(script):
    """The command that runs a script with our compiler, to which its arguments can be added."""
    return [CHECKOUT / "build/bin/tilescope", "run", script, "--device", "gpu", "--python", sys.executable, "--"]


def start(script, tilelang_python, cleanup):
    commands = [under_tilescope(CONTENDER), *([[tilelang_python, CONTENDER]] if tilelang_python else [])]
    return [Contender(command, script, cleanup) for command in commands]


def require_agreement(ours, theirs):
    for (name, our_tensors), (_, their_tensors) in zip(ours.calls, theirs.calls, strict=True):
        for position, (a, b) in enumerate(zip(our_tensors, their_tensors, strict=True)):
            distance, size = math.dist(a, b), math.hypot(*b)
            if not distance <= AGREEMENT * size:
                raise Failure(f"the compilers differ by {distance:g} in {size:g} on tensor {position} of {name}")


def prepare(contenders):
    for contender in contenders:
        contender.wait_until_ready()
    for other in contenders[1:]:
        require_agreement(contenders[0], other)
