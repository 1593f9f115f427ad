"""Waits for what an async function returns."""

from __future__ import annotations

import inspect
from _thread import allocate_lock
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Any

from . import shutdown

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from .event_loop import EventLoop


class Awaiter:
    """Holds the instance's event loop. It imports asyncio, which is slow, only once that is needed."""

    def __init__(self, pending: Callable[[], bool]) -> None:
        """pending reports whether work that wait_until was given is unfinished."""
        self._pending = pending
        self._lock = allocate_lock()
        self._loop: EventLoop | None = None

    def loop(self) -> EventLoop:
        with self._lock:
            if self._loop is None:
                from .event_loop import EventLoop

                self._loop = EventLoop(self._busy_off_the_loop)
            return self._loop

    def running_here(self) -> AbstractEventLoop | None:
        """Returns the loop if the caller runs on it."""
        return self._loop.loop if self._loop is not None and self._loop.runs_here() else None

    def resolve(self, result: Any) -> Any:
        """Awaits a result, and turns an async generator that is its body into a plain one."""
        if inspect.isawaitable(result):
            result = self.loop().wait(result)
        return self._stream(result)

    def _stream(self, result: Any) -> Any:
        if isinstance(result, tuple) and result:
            return (self._stream(result[0]), *result[1:])
        return self.loop().iterate(result) if isinstance(result, AsyncIterator) else result

    def busy(self) -> bool:
        """Reports whether the function has any work in the background."""
        return self._busy_off_the_loop() or (self._loop is not None and self._loop.busy())

    def _busy_off_the_loop(self) -> bool:
        return self._pending() or shutdown.threads_run()
