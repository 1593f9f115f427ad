"""What the main thread does: it runs the calls of a plain function, or the event loop of an async one."""

from __future__ import annotations

import inspect
from _thread import allocate_lock
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any, Protocol

from . import shutdown
from .loader import Function
from .wire import Handler, Request, Response

if TYPE_CHECKING:
    from .event_loop import EventLoop


class Server(Protocol):
    def call(self, request: Request) -> Response | None:
        """Handles one call. The connections' threads call it."""

    def run(self) -> None:
        """Runs on the main thread, and returns after stop, once background work is over."""

    def stop(self) -> None:
        """Makes run return. A signal handler calls it."""

    def wake(self) -> None:
        """Makes the main thread leave its wait for a moment, so that it runs signal handlers."""


def is_async(function: Function) -> bool:
    candidates = (function, type(function).__call__)
    return any(inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in candidates)


class Awaiter:
    """Waits for what a function returns. It imports asyncio, which is slow, only once that is needed."""

    def __init__(self) -> None:
        self._lock = allocate_lock()
        self._loop: EventLoop | None = None

    def loop(self) -> EventLoop:
        with self._lock:
            if self._loop is None:
                from .event_loop import EventLoop

                self._loop = EventLoop()
            return self._loop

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
        return shutdown.threads_run() or (self._loop is not None and self._loop.busy())


class AsyncServer:
    """Each call waits on its connection's thread, so that the loop is free for the others."""

    def __init__(self, handler: Handler, loop: EventLoop) -> None:
        self._handler, self._loop = handler, loop
        loop.reserve()

    def call(self, request: Request) -> Response | None:
        return self._handler(request)

    def run(self) -> None:
        self._loop.run()

    def stop(self) -> None:
        self._loop.stop()

    def wake(self) -> None:
        self._loop.wake()
