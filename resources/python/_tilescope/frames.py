"""Tells the user's code from ours and from installed packages."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from types import FrameType

from _tilescope.library import Span

STAND_INS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_OURS = (STAND_INS, "<frozen ")  # with the import system, which runs them
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


@functools.cache
def is_users(file: str) -> bool:
    installed = f"{os.sep}site-packages{os.sep}" in file or f"{os.sep}dist-packages{os.sep}" in file
    return not (installed or file.startswith((STAND_INS, _STANDARD_LIBRARY, "<")))


def is_scripts(file: str) -> bool:
    """The user's, or a stand-in's, which acts for the user."""
    return is_users(file) or file.startswith(STAND_INS)


def users_frames(innermost: FrameType | None = None) -> Iterator[FrameType]:
    """Those on a stack, by default this thread's, innermost first."""
    frame: FrameType | None = innermost or sys._getframe()
    while frame:
        if is_users(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def _span(place: traceback.FrameSummary) -> Span:
    line = place.lineno or 0
    return Span(place.filename, line, (getattr(place, "colno", None) or 0) + 1, line)


def span_of(error: BaseException) -> Span:
    """The innermost line of the user's that the error came through."""
    places = [place for place in traceback.extract_tb(error.__traceback__) if is_users(place.filename)]
    return _span(places[-1]) if places else Span()


def _span_of_frame(frame: FrameType) -> Span:
    return Span(frame.f_code.co_filename, frame.f_lineno, 1, frame.f_lineno)


def current_span(innermost: FrameType | None = None) -> Span:
    frame = next(users_frames(innermost), None)
    return _span_of_frame(frame) if frame else Span()


def caller_span() -> Span:
    """Of the nearest code that is not ours, though it be in an installed package."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_OURS):
        frame = frame.f_back
    return _span_of_frame(frame)


def print_exception(error: BaseException) -> None:
    """As Python does, without our own frames. $TILESCOPE_TRACEBACK keeps them."""
    if os.environ.get("TILESCOPE_TRACEBACK"):
        traceback.print_exception(error)
        return
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link:
        link.stack[:] = [place for place in link.stack if not place.filename.startswith(_OURS)]
        link = link.__cause__ or link.__context__
    print("".join(report.format()), end="", file=sys.stderr)
