"""Takes the function from Tenon, and then serves it.

Threads, locks and sockets are imported by name throughout, before any function is. So they stay
the real ones when a function has gevent patch the standard library.
"""

from __future__ import annotations

import json
import logging
import os
import sys
import traceback
from _thread import stack_size, start_new_thread
from socket import socket
from typing import TYPE_CHECKING, NamedTuple

from . import flask_form, loader, shutdown, wire
from .forms import adapt
from .servers import Server
from .signals import Wakeups

if TYPE_CHECKING:
    from flask import Flask

LISTENER_FD = 3
CONTROL_FD = 4
MAX_ERROR = 8000
THREAD_STACK = 4 << 20


class Prepared(NamedTuple):
    app: Flask | None
    startup: set[str]


def prepare(rehearse: bool = False) -> Prepared:
    """Does the part of the start that needs no function. The process may fork afterwards.

    It starts no thread and leaves no descriptor open. Of the environment it reads only the variables for
    which a function gets a fresh interpreter. rehearse asks for work that pays only if many forks follow.
    """
    app, startup = None, set(sys.modules)
    # Importing a framework is slow, so it is done while in the pool.
    if _wants_fastapi():
        from . import fastapi_form

        fastapi_form.preload()
    else:
        app = flask_form.create()
    return Prepared(app, startup)


def serve(prepared: Prepared) -> None:
    """Takes the function from descriptor 4, and answers the calls on descriptor 3 until SIGTERM."""
    app, startup = prepared
    listener = socket(fileno=LISTENER_FD)
    listener.set_inheritable(False)
    listener.setblocking(True)
    with socket(fileno=CONTROL_FD) as control, control.makefile("rb") as lines:
        control.set_inheritable(False)
        control.sendall(b"{}\n")
        request = json.loads(lines.readline())
        os.environ.update(request["env"] or {})
        wakeups = Wakeups()
        try:
            if loader.forget_shadowed(loader.enter(request["path"]), startup):
                app = None
            server = _load(request["path"], request["entrypoint"], app)
        except BaseException as error:  # Also SystemExit: its cause belongs in the reply.
            reply = {"error": loader.describe(error)[-MAX_ERROR:]}
            control.sendall(json.dumps(reply).encode() + b"\n")
            os._exit(1)
        shutdown.on_sigterm(server.stop)
        control.sendall(b"{}\n")

    stack_size(THREAD_STACK)
    wakeups.forward(server.wake)
    start_new_thread(_accept, (listener, server.call))
    server.run()


def _wants_fastapi() -> bool:
    return os.environ.get("TENON_PYTHON_FORM") == "fastapi"


def _load(path: str, entrypoint: str, app: Flask | None) -> Server:
    if _wants_fastapi():
        from . import fastapi_form

        return fastapi_form.Server(path, entrypoint)
    logging.getLogger().setLevel(logging.INFO)  # So that logging.info prints, as it does in Fission.
    app = app or flask_form.create()  # The archive may bring its own Flask.
    with flask_form.loading(app):
        function = loader.load(path, entrypoint)
    return adapt(function, app)


def _accept(listener: socket, handler: wire.Handler) -> None:
    while True:
        accepted, _ = listener.accept()
        connection = socket(fileno=accepted.detach())
        connection.setblocking(True)  # Whatever default timeout the function has set.
        try:
            start_new_thread(wire.serve, (connection, handler))
        except RuntimeError:  # At the limit of threads.
            traceback.print_exc()
            connection.close()
