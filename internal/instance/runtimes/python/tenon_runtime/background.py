"""The module `tenon`, with which a function registers work that goes on after its answer."""

from __future__ import annotations

import inspect
import threading
from _thread import allocate_lock, start_new_thread
from collections.abc import Callable
from contextvars import copy_context
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import calls, output, traces
from .awaiter import Awaiter
from .pending import Pending

MODULE = "tenon"
FAILED = "The work given to wait_until failed:\n"


class Background:
    def __init__(self, pending: Pending, awaiter: Awaiter) -> None:
        self._pending = pending
        self._awaiter = awaiter
        self._futures: set[object] = set()  # An event loop refers to its tasks only weakly.
        self._loading = allocate_lock()
        self._loading.acquire()

    def loaded(self) -> None:
        """Lets coroutines start. Before the load is over, it is unknown which thread runs the event loop."""
        self._loading.release()

    def wait_until(self, work: Any) -> None:
        """Keeps the instance running until a callable, coroutine, future or thread has ended."""
        if inspect.iscoroutinefunction(work):
            work = work()
        if inspect.iscoroutine(work) and (loop := self._awaiter.running_here()):
            work = loop.create_task(work)
        if hasattr(work, "add_done_callback"):
            self._follow(work)
        elif isinstance(work, threading.Thread):
            if work.ident is None:
                work.start()
            self._start(work.join)
        elif inspect.isawaitable(work):
            self._start(lambda: work)
        elif callable(work):
            self._start(work)
        else:
            kind = type(work).__name__
            raise TypeError(f"wait_until takes a callable, a coroutine, a future or a thread, not {kind}")

    def _follow(self, future: Any) -> None:
        self._pending.add()
        self._futures.add(future)
        settle = calls.bind(self._settle, calls.current())
        if future.done():
            settle(future)
        elif hasattr(future, "get_loop"):  # Those of asyncio are not thread-safe.
            future.get_loop().call_soon_threadsafe(future.add_done_callback, settle)
        else:
            future.add_done_callback(settle)

    def _settle(self, future: Any) -> None:
        try:
            if not future.cancelled() and (error := future.exception()):
                traces.log(error, FAILED)
        finally:
            self._futures.discard(future)
            output.end_lines()
            self._pending.done()

    def _start(self, work: Callable[[], object]) -> None:
        self._pending.add()
        try:
            start_new_thread(copy_context().run, (calls.bind(self._run, calls.current()), work))
        except RuntimeError:  # At the limit of threads.
            self._pending.done()
            raise

    def _run(self, work: Callable[[], object]) -> None:
        try:
            result = work()
            if inspect.isawaitable(result):
                with self._loading:
                    loop = self._awaiter.loop()
                loop.wait(result)
        except BaseException as error:
            traces.log(error, FAILED)
        finally:
            output.end_lines()
            self._pending.done()


class Importer:
    """Provides the module. It is last on sys.meta_path, so any other module of that name wins."""

    def __init__(self, background: Background) -> None:
        self._background = background

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name == MODULE else None

    def create_module(self, spec: ModuleSpec) -> None:
        """Asks for a plain module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["wait_until"] = self._background.wait_until
