"""Makes sure that a signal's handler runs.

Python runs handlers on the main thread, between two instructions. A signal does not wake that thread
if it arrives just before the thread starts to wait, or if another thread takes it.
"""

from __future__ import annotations

import contextlib
import os
import signal
from _thread import start_new_thread
from collections.abc import Callable
from os import read, write


class Wakeups:
    """A descriptor that can be read after each signal.

    Create it before the function is imported, so that a wakeup descriptor that the function sets stays.
    """

    def __init__(self) -> None:
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._reader, False)
        os.set_blocking(self._writer, False)
        signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)

    def fileno(self) -> int:
        return self._reader

    def wake(self) -> None:
        with contextlib.suppress(BlockingIOError):
            write(self._writer, b"\0")

    def clear(self) -> None:
        with contextlib.suppress(BlockingIOError):
            read(self._reader, 512)

    def close(self) -> None:
        signal.set_wakeup_fd(-1)
        os.close(self._reader)
        os.close(self._writer)

    def forward(self, wake: Callable[[], None]) -> None:
        """Calls wake after each signal, from a thread of its own."""

        def run() -> None:
            while read(self._reader, 512):
                wake()

        os.set_blocking(self._reader, True)
        start_new_thread(run, ())
