"""Turns what went wrong in a script into diagnostics for the parent."""

from __future__ import annotations

import functools
import os
import traceback

from _tilescope import frames, library, own_check, parent

_LONGEST_MESSAGE = 4000


@functools.cache  # the tests of a suite often fail alike
def report_error(diagnostic: library.Diagnostic) -> None:
    parent.send("diagnostic", diagnostic=parent.encode(diagnostic))


@functools.cache
def report_stop(diagnostic: library.Diagnostic) -> None:
    """For what stopped the script or a test: a warning, unless the file then has no kernel."""
    parent.send("diagnostic", diagnostic=parent.encode(diagnostic, warning=True))


def note_kernel(error: library.CompileError, kernel: int, fails_it: bool) -> None:
    """The error came from using that kernel. It counts only if the script does not handle it."""
    vars(error).update(kernel=kernel, fails_kernel=fails_it)


def report(error: BaseException) -> None:
    """For an exception that ended the script or one of its tests."""
    if os.environ.get("TILESCOPE_TRACEBACK"):
        frames.print_exception(error)
    span = frames.span_of(error)
    if own_check.stopped(error):
        return
    if isinstance(error, library.CompileError):
        error.place_at(span)
        if vars(error).get("fails_kernel"):
            parent.send("call-error", kernel=vars(error)["kernel"], diagnostic=parent.encode(error.diagnostic))
        else:
            (report_stop if "kernel" in vars(error) else report_error)(error.diagnostic)
    elif isinstance(error, SyntaxError):
        report_error(of_syntax(error))
    elif isinstance(error, ImportError) and (error.name or "").partition(".")[0] in ("tilelang", "hidet"):
        message = str(error).partition(" (/")[0]
        report_error(library.Diagnostic("unsupported", f"Tilescope does not provide this: {message}", span))
    elif not isinstance(error, SystemExit):
        report_stop(library.Diagnostic("python", _describe_stop(error), span))
    elif error.code:
        report_stop(library.Diagnostic("python", _describe_exit(error), span))


def _describe_stop(error: BaseException) -> str:
    advice = "; only `tilescope run` gives a script standard input" if isinstance(error, EOFError) else ""
    return f"the script stopped: {type(error).__name__}: {str(error)[:_LONGEST_MESSAGE]}{advice}"


def _describe_exit(error: SystemExit) -> str:
    if not isinstance(error.code, int):
        return f"the script exited: {str(error.code)[:_LONGEST_MESSAGE]}"
    modules = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)}
    advice = "; its own arguments go after `--`" if "argparse" in modules else ""
    return f"the script exited with status {error.code}{advice}"


def of_syntax(error: SyntaxError) -> library.Diagnostic:
    line = error.lineno or 1
    return library.Diagnostic("syntax", error.msg, library.Span(error.filename or "", line, error.offset or 1, line))
