"""What a function prints is written line by line. Unbuffered, each print would be two writes or more."""

from __future__ import annotations

import io
import sys


def buffer_lines() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True, write_through=False)


def flush() -> None:
    """Writes a line that has no end yet."""
    for stream in (sys.__stdout__, sys.__stderr__):
        try:
            if stream is not None:
                stream.flush()
        except (OSError, ValueError):  # The function has closed or detached it.
            pass
