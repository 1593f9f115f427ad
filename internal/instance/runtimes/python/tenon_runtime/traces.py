"""Tracebacks that begin in the function's code, and have no frame of the runtime."""

from __future__ import annotations

import os
import sys
import traceback
from types import TracebackType

RUNTIME = os.path.dirname(__file__) + "/"


def own(error: BaseException) -> TracebackType | None:
    """Returns the part of an error's traceback that follows the runtime's last call of other code."""
    entries = []
    entry = error.__traceback__
    while entry is not None:
        if not _file(entry).startswith("<frozen importlib") and "/importlib/" not in _file(entry):
            entries.append(entry)
        entry = entry.tb_next
    kept = None
    for entry in reversed(entries):
        if not _file(entry).startswith(RUNTIME):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
        elif kept is not None and entry.tb_frame.f_code.co_name not in ("bound", "get_code"):
            break  # Those two only stand between frames of the function.
    return kept


def _file(entry: TracebackType) -> str:
    return entry.tb_frame.f_code.co_filename


def log(error: BaseException, heading: str = "") -> None:
    sys.stderr.write("".join([heading, *traceback.format_exception(type(error), error, own(error))]))
