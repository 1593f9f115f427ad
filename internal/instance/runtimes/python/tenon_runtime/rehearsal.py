"""Work that a parent does once, so that none of its forks has to.

A fork pays for each page that it writes to, and Python writes to every object that it uses. So what is
imported, compiled or cached at first use should be there before the fork.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import sys
from collections.abc import Iterator

from . import flask_form, instance, loader, wire
from .main_thread import MainThread
from .signals import Wakeups

SAMPLES = "samples"
# The plain form is last, so that its entries are the ones that stay in the interpreter's caches.
FUNCTIONS = ["text", "data", *["plain"] * 10]
# Python adapts a function's bytecode during its first calls.
CALLS = 16
REQUEST = (
    b"GET /?name=a HTTP/1.1\r\nHost: localhost\r\n"
    b"X-Fission-Function-Name: f\r\nX-Fission-Request-Id: a\r\n\r\n"
)
# The sizes that Python's own allocator has classes for, and some that malloc serves.
GAP_SIZES = [*range(48, 513, 16), 600, 800, 1000, 1500, 2000, 4000, 8000]
FILLING_PER_SIZE = 32 << 10


def rehearse() -> None:
    """Loads and calls functions, and then undoes what an instance could notice of that."""
    importlib.import_module(".event_loop", __package__)
    nothing_preloaded = loader.Preloaded(set(sys.modules))
    for function in FUNCTIONS:
        with _undoing():
            _run(function, instance.Prepared(False, flask_form.create(), nothing_preloaded))


def fill_gaps() -> list[object]:
    """Returns objects that take up the free room between others.

    A fork's new objects then lie side by side on a few new pages, and not on many that it must copy.
    """
    gc.collect()
    filling: list[object] = []
    for size in reversed(GAP_SIZES):
        filling += [bytes(size - sys.getsizeof(b"")) for _ in range(FILLING_PER_SIZE // size)]
    return filling


@contextlib.contextmanager
def _undoing() -> Iterator[None]:
    directory = os.open(".", os.O_PATH)
    path, meta_path = sys.path[:], sys.meta_path[:]
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        os.fchdir(directory)
        os.close(directory)
        sys.path[:], sys.meta_path[:] = path, meta_path
        signal.signal(signal.SIGTERM, on_sigterm)
        sys.modules.pop(SAMPLES, None)


def _run(function: str, prepared: instance.Prepared) -> None:
    load = {"path": os.path.dirname(__file__), "entrypoint": f"{SAMPLES}.{function}", "env": {}}
    with contextlib.ExitStack() as stack:
        control, loads = map(stack.enter_context, socket.socketpair())
        connection, caller = map(stack.enter_context, socket.socketpair())
        wakeups = stack.enter_context(contextlib.closing(Wakeups()))
        loads.sendall(json.dumps(load).encode() + b"\n")
        server = instance.start(control, prepared)
        assert isinstance(server, MainThread)
        server.open(control, wakeups)  # Nothing more arrives there, so it can stand in for the listener.
        stack.callback(server.close)
        server.watch(wire.Connection(socket.SocketType(fileno=connection.detach())))
        for _ in range(CALLS):
            caller.sendall(REQUEST)
            server.handle_events()
            caller.recv(wire.READ_SIZE)
