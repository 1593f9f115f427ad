"""Marks what a function prints with the id of its call. Tenon's package output describes the marks.

Text is written line by line. Unbuffered, each print would be two writes or more.
"""

from __future__ import annotations

import io
import os
import sys
from _thread import get_ident
from typing import Any

from . import calls

MARK = b"\x1etenon:%b\x1f%b\x1etenon:\x1f"
END_OF_CALL = b"\x1etenon:%b\x1d"
# With its marks, this much text is within what a pipe takes in one piece, whoever else writes to it.
PIECE = 3800
MAX_UNFINISHED = 512

# What is still to be written of each line that has no end yet, by descriptor, thread and call.
_unfinished: dict[tuple[int, int, str], bytes] = {}


class _Marking(io.FileIO):
    """The file below sys.stdout or sys.stderr."""

    def write(self, data: Any, /) -> int:
        if not len(data):
            return 0
        descriptor, call = self.fileno(), calls.current()
        key = descriptor, get_ident(), call
        before = _unfinished.pop(key, b"")
        text = before + data
        if b"\n" in text or b"\r" in text or len(text) >= PIECE:
            _write(descriptor, call, text)
            if not text.endswith(b"\n"):
                _hold(key, b"")
        else:
            _hold(key, text)
        return len(text) - len(before)

    def flush(self) -> None:
        if _unfinished:
            flush()


def _hold(key: tuple[int, int, str], text: bytes) -> None:
    if len(_unfinished) >= MAX_UNFINISHED:  # Threads have printed after the end of their calls.
        flush()
        _unfinished.clear()
    _unfinished[key] = text


def _write(descriptor: int, call: str, text: bytes) -> None:
    for start in range(0, len(text), PIECE):
        piece = text[start : start + PIECE]
        os.write(descriptor, MARK % (call.encode(), piece) if call else piece)


def mark_streams() -> None:
    for name in ("stdout", "stderr"):
        usual = getattr(sys, name)
        file = _Marking(usual.fileno(), "w", closefd=False)
        file.name = f"<{name}>"
        stream = io.TextIOWrapper(file, usual.encoding, usual.errors, write_through=True)
        vars(stream)["mode"] = "w"
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def flush() -> None:
    """Writes the lines that have no end yet. Tenon keeps those of different calls apart."""
    for key in list(_unfinished):
        text = _unfinished.pop(key, b"")
        if key[2]:  # The line is still to be ended with its call.
            _unfinished.setdefault(key, b"")
        _try_to_write(key[0], key[2], text)


def end_lines() -> None:
    """Ends the lines that the current call has left without an end."""
    if not _unfinished:
        return
    call = calls.current()
    for key in [key for key in list(_unfinished) if key[2] == call]:
        _try_to_write(key[0], call, _unfinished.pop(key, b""))
        if call:
            _try_to_write(key[0], "", END_OF_CALL % call.encode())


def _try_to_write(descriptor: int, call: str, text: bytes) -> None:
    try:
        _write(descriptor, call, text)
    except OSError:  # The function has closed the descriptor.
        return
