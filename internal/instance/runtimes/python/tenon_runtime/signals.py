"""Makes sure that a signal's handler runs.

Python runs handlers on the main thread, between two instructions. A signal does not wake that thread
if it arrives just before the thread starts to wait, or if another thread takes it.
"""

from __future__ import annotations

import os
import signal
from _thread import start_new_thread
from collections.abc import Callable
from os import read


class Wakeups:
    """Create it before the function is imported, so that a wakeup descriptor that the function sets stays."""

    def __init__(self) -> None:
        self._reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)

    def forward(self, wake: Callable[[], None]) -> None:
        """Calls wake after each signal, from a thread of its own."""

        def run() -> None:
            while read(self._reader, 512):
                wake()

        start_new_thread(run, ())
