"""A long command shows its stage on a terminal, and only there."""

import contextlib
import os
import pty
import subprocess

# It waits for the test, and so takes as long as need be.
WAITING = """
import os, time
while not os.path.exists("go"):
    time.sleep(0.05)
print("the script goes on", flush=True)
"""


def test_a_terminal_shows_the_stage_and_then_only_the_output(root, program, write, tmp_path):
    script = write(WAITING + (root / "samples/transpose.py").read_text())
    screen, terminal = pty.openpty()
    options = {"stdout": terminal, "stderr": terminal, "cwd": tmp_path, "env": {**os.environ, "TERM": "xterm"}}
    with subprocess.Popen([program, "check", script, "--script-limit", "120"], **options) as process:
        os.close(terminal)
        written = b""
        with contextlib.suppress(OSError):  # the end of a terminal
            while True:
                written += os.read(screen, 4096)
                if b"Running the script... (" in written:
                    (tmp_path / "go").touch()
    os.close(screen)
    assert process.returncode == 0
    left = [line.rpartition("\r\033[K")[2] for line in written.decode().split("\r\n")]
    assert left[:3] == ["the script goes on", "ok", "kernel 0: flip (sm_90a)"]
    assert not any("..." in line for line in left)


def test_a_pipe_gets_no_progress(root, tilescope, write):
    script = write("import time\ntime.sleep(0.7)\n" + (root / "samples/transpose.py").read_text())
    assert tilescope("check", script).stderr == "ok\n"
