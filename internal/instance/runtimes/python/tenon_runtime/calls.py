"""Knows for which call the running code works. A call is named by its id, and "" is no call.

The id is in a context variable, which tasks inherit. Threads do not, so each is told the id at its start.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures.thread import ThreadPoolExecutor
from contextvars import ContextVar
from functools import wraps
from typing import Any

# The threads that these modules start go on to work for other calls.
POOLS = ("concurrent.futures.thread", "multiprocessing.dummy", "multiprocessing.pool", "logging.handlers")

_current: ContextVar[str | None] = ContextVar("tenon_call", default=None)
enter = _current.set


def current() -> str:
    call = _current.get()
    return of(threading.current_thread()) if call is None else call


def note(work: Any, call: str) -> None:
    """Records on a thread or a task which call has started it."""
    work._tenon_call = call


def of(work: object) -> str:
    return getattr(work, "_tenon_call", "")


def bind(function: Callable[..., Any], call: str) -> Callable[..., Any]:
    """Returns a function that works for a call, on whichever thread it runs."""

    def bound(*arguments: Any, **keywords: Any) -> Any:
        token = _current.set(call)
        try:
            return function(*arguments, **keywords)
        finally:
            _current.reset(token)

    return bound


def pass_to_threads() -> None:
    """Gives a call's id to the threads that it starts, and to the work that it hands to a pool."""
    usual_start = threading.Thread.start
    usual_submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @wraps(usual_start)
    def start(self: threading.Thread) -> None:
        if sys._getframe(1).f_globals.get("__name__") not in POOLS:
            note(self, current())
        usual_start(self)

    @wraps(usual_submit)
    def submit(self: ThreadPoolExecutor, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return usual_submit(self, bind(function, current()), *arguments, **keywords)

    threading.Thread.start = start  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign,assignment]
    os.register_at_fork(after_in_child=lambda: enter(""))  # The child may be the worker of a pool.
