"""Takes the function from Tenon, and then serves it.

Threads, locks and sockets are imported by name throughout, before any function is. So they stay
the real ones when a function has gevent patch the standard library.
"""

from __future__ import annotations

import json
import logging
import os
import sys
from _thread import stack_size
from socket import SocketType
from typing import TYPE_CHECKING, Any, NamedTuple

from . import flask_form, loader, output, shutdown
from .awaiter import Awaiter
from .background import Background, Importer
from .forms import adapt
from .pending import Pending
from .servers import Server
from .signals import Wakeups

if TYPE_CHECKING:
    from flask import Flask

LISTENER_FD = 3
CONTROL_FD = 4
MAX_ERROR = 8000
READ_SIZE = 1 << 16
THREAD_STACK = 4 << 20


class Prepared(NamedTuple):
    app: Flask | None
    preloaded: loader.Preloaded


def prepare(rehearse: bool = False) -> Prepared:
    """Does the part of the start that needs no function. The process may fork afterwards.

    It starts no thread and leaves no descriptor open. Of the environment it reads only the variables for
    which a function gets a fresh interpreter. rehearse asks for work that pays only if many forks follow.
    """
    output.buffer_lines()
    stack_size(THREAD_STACK)
    app, startup = None, set(sys.modules)
    # Importing a framework is slow, so it is done while in the pool.
    if _wants_fastapi():
        from . import fastapi_form

        fastapi_form.preload()
    else:
        app = flask_form.create()
    return Prepared(app, loader.Preloaded(startup))


def serve(prepared: Prepared) -> None:
    """Takes the function from descriptor 4, and answers the calls on descriptor 3 until SIGTERM."""
    listener = _inherited(LISTENER_FD)
    control = _inherited(CONTROL_FD)
    control.sendall(b"{}\n")
    request = json.loads(_read_line(control))
    os.environ.update(request["env"] or {})
    wakeups = Wakeups()
    pending = Pending(control)
    awaiter = Awaiter(pending.any)
    background = Background(pending, awaiter)
    sys.meta_path.append(Importer(background))
    try:
        server = _load(request, prepared, awaiter)
    except BaseException as error:  # Also SystemExit: its cause belongs in the reply.
        output.flush()
        reply = {"error": loader.describe(error)[-MAX_ERROR:]}
        control.sendall(json.dumps(reply).encode() + b"\n")
        os._exit(1)
    output.flush()
    shutdown.on_sigterm(server.stop)
    pending.report_loaded()
    background.loaded()
    server.run(listener, wakeups)


def _inherited(descriptor: int) -> SocketType:
    os.set_inheritable(descriptor, False)
    socket = SocketType(fileno=descriptor)
    socket.setblocking(True)
    return socket


def _read_line(control: SocketType) -> str:
    """Tenon sends nothing after the line."""
    line = b""
    while not line.endswith(b"\n"):
        line += control.recv(READ_SIZE) or sys.exit()
    return line.decode()


def _wants_fastapi() -> bool:
    return os.environ.get("TENON_PYTHON_FORM") == "fastapi"


def _load(request: dict[str, Any], prepared: Prepared, awaiter: Awaiter) -> Server:
    path, entrypoint = request["path"], request["entrypoint"]
    shadowed = prepared.preloaded.forget_if_shadowed(loader.enter(path, request.get("cache")))
    if _wants_fastapi():
        from . import fastapi_form

        return fastapi_form.load(path, entrypoint, awaiter.loop())
    logging.getLogger().setLevel(logging.INFO)  # So that logging.info prints, as it does in Fission.
    app = prepared.app
    if shadowed or app is None:
        app = flask_form.create()  # The archive may bring its own Flask.
    with flask_form.loading(app):
        function = loader.load(path, entrypoint)
    return adapt(function, app, awaiter)
