"""Takes the function from Tenon, and then serves it."""

from __future__ import annotations

import json
import os
import socket
import threading
import traceback

from . import flask_form, loader, wire
from .forms import adapt
from .main_thread import MainThread

LISTENER_FD = 3
CONTROL_FD = 4
MAX_ERROR = 8000
THREAD_STACK = 4 << 20


def main() -> None:
    listener = socket.socket(fileno=LISTENER_FD)
    listener.set_inheritable(False)
    listener.setblocking(True)
    app = flask_form.create()  # Importing Flask is slow, so it is done while in the pool.

    with socket.socket(fileno=CONTROL_FD) as control, control.makefile("rb") as lines:
        control.set_inheritable(False)
        control.sendall(b"{}\n")
        request = json.loads(lines.readline())
        os.environ.update(request["env"] or {})
        try:
            loader.enter(request["path"])
            app = app or flask_form.create()  # The archive may bring its own.
            with flask_form.loading(app):
                function = loader.load(request["path"], request["entrypoint"])
            handler = adapt(function, app)
        except BaseException as error:  # Also SystemExit: its cause belongs in the reply.
            reply = {"error": loader.describe(error)[-MAX_ERROR:]}
            control.sendall(json.dumps(reply).encode() + b"\n")
            os._exit(1)
        control.sendall(b"{}\n")

    threading.stack_size(THREAD_STACK)
    main_thread = MainThread(handler)
    threading.Thread(target=_accept, args=(listener, main_thread.call), daemon=True).start()
    main_thread.run()


def _accept(listener: socket.socket, handler: wire.Handler) -> None:
    while True:
        connection, _ = listener.accept()
        try:
            threading.Thread(target=wire.serve, args=(connection, handler), daemon=True).start()
        except RuntimeError:  # At the limit of threads.
            traceback.print_exc()
            connection.close()
