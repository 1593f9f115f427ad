"""Counts the work that wait_until was given, and tells Tenon whether there is any."""

from __future__ import annotations

import os
import socket
from _thread import RLock

# The function may have restored SIGPIPE's default action.
NO_SIGNAL = int(getattr(socket, "MSG_NOSIGNAL", 0))  # Older versions of macOS have none.
LOADED = b"{}\n"
SOME = b'{"pending":true}\n'
NONE = b'{"pending":false}\n'


class Pending:
    def __init__(self, control: socket.SocketType) -> None:
        self._control = control
        self._lock = RLock()  # A signal handler may add work.
        self._count = 0
        self._process: int | None = None

    def report_loaded(self) -> None:
        """Answers the load. Work that began during the load is reported only now."""
        with self._lock:
            self._process = os.getpid()
            self._tell(LOADED + SOME if self._count else LOADED)

    def add(self) -> None:
        with self._lock:
            self._count += 1
            if self._count == 1:
                self._tell(SOME)

    def done(self) -> None:
        with self._lock:
            self._count -= 1
            if self._count == 0:
                self._tell(NONE)

    def any(self) -> bool:
        return self._count > 0

    def _tell(self, line: bytes) -> None:
        if self._process != os.getpid():  # A process that the function forks has only a copy of the count.
            return
        try:
            self._control.sendall(line, NO_SIGNAL)
        except OSError:
            return
