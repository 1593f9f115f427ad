"""Runs a call on the thread that imported the function, whenever that is free.

Fission's server has one thread, and functions count on it: a SQLite connection made at
import, or a signal handler, works on no other.
"""

from __future__ import annotations

from _thread import allocate_lock
from collections.abc import Callable
from enum import Enum, auto
from queue import SimpleQueue

from . import shutdown
from .wire import Handler, Request, Response


class Order(Enum):
    WAKE = auto()
    STOP = auto()


class MainThread:
    def __init__(self, handler: Handler, busy: Callable[[], bool]) -> None:
        """busy reports whether the function has work in the background."""
        self._handler, self._busy = handler, busy
        self._taken = allocate_lock()
        self._requests: SimpleQueue[Request | Order] = SimpleQueue()
        self._results: SimpleQueue[Response | Exception | None] = SimpleQueue()

    def run(self) -> None:
        while (request := self._requests.get()) is not Order.STOP:
            if request is Order.WAKE:
                continue
            try:
                self._results.put(self._handler(request))
            except Exception as error:
                self._results.put(error)
        shutdown.wait_while(self._busy)

    def stop(self) -> None:
        self._requests.put(Order.STOP)

    def wake(self) -> None:
        self._requests.put(Order.WAKE)

    def call(self, request: Request) -> Response | None:
        if not self._taken.acquire(blocking=False):
            return self._handler(request)
        self._requests.put(request)
        result = self._results.get()
        self._taken.release()
        if isinstance(result, Exception):
            raise result
        return result
