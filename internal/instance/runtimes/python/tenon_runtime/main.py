"""The two halves of the runtime's start.

Threads, locks and sockets are imported by name throughout, before any function is. So they stay
the real ones when a function has gevent patch the standard library.
"""

from __future__ import annotations

import logging
import os
import sys
from _thread import stack_size
from socket import SocketType

from . import calls, flask_form, instance, loader, output, shutdown
from .instance import Prepared
from .signals import Wakeups

LISTENER_FD = 3
CONTROL_FD = 4
THREAD_STACK = 4 << 20


def prepare(rehearse: bool = False) -> Prepared:
    """Does the part of the start that needs no function. The process may fork afterwards.

    It starts no thread and leaves no descriptor open. Of the environment it reads only the variables for
    which a function gets a fresh interpreter. rehearse asks for work that pays only if many forks follow.
    """
    output.mark_streams()
    calls.pass_to_threads()
    stack_size(THREAD_STACK)
    fastapi = os.environ.get("TENON_PYTHON_FORM") == "fastapi"
    app, startup = None, set(sys.modules)
    if fastapi:
        from . import fastapi_form

        fastapi_form.preload()
    else:
        logging.getLogger().setLevel(logging.INFO)  # So that logging.info prints, as it does in Fission.
        app = flask_form.create()
    if not rehearse or fastapi:
        return Prepared(fastapi, app, loader.Preloaded(startup), forks=rehearse)

    from . import rehearsal

    rehearsal.rehearse()
    return Prepared(fastapi, app, loader.Preloaded(startup), forks=True, filling=rehearsal.fill_gaps())


def serve(prepared: Prepared) -> None:
    """Takes the function from descriptor 4, and answers the calls on descriptor 3 until SIGTERM."""
    listener = _inherited(LISTENER_FD)
    control = _inherited(CONTROL_FD)
    wakeups = Wakeups()
    instance.start(control, prepared).run(listener, wakeups)
    if prepared.forks:
        shutdown.exit_fork()


def _inherited(descriptor: int) -> SocketType:
    os.set_inheritable(descriptor, False)
    socket = SocketType(fileno=descriptor)
    socket.setblocking(True)
    return socket
