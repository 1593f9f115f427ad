"""Makes this process a parent, which forks instances for Tenon's launcher.

The launcher's parent_linux.go describes the protocol. Every way into a sandbox is decided there: this
module only makes the system calls that it is sent.
"""

from __future__ import annotations

import ctypes
import gc
import json
import os
import signal
import socket
from typing import Any

REQUESTS_FD = 3
MAX_REQUEST = 1 << 15
MAX_DESCRIPTORS = 16
CALL_WORDS = 7

# PyDLL keeps the interpreter's lock during a call, so that a fork finds it held by its one thread.
_libc = ctypes.PyDLL(None, use_errno=True)
_fork = _libc.fork
_syscall = _libc.syscall
_syscall.argtypes = [ctypes.c_ulong] * CALL_WORDS
_syscall.restype = ctypes.c_long


def fork_instances() -> None:
    """Returns in each fork, inside its sandbox. The parent exits here when the launcher lets it go."""
    requests = socket.socket(fileno=REQUESTS_FD)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # No go-between stays as a zombie.
    gc.collect()
    gc.freeze()  # Or a fork's collector would write to each object, and so copy each page.
    requests.send(b"{}")
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, MAX_REQUEST, MAX_DESCRIPTORS)
        if not request:
            os._exit(0)
        # The go-between runs none of the interpreter's hooks for a fork. The instance runs them all.
        if _fork() == 0:
            requests.detach()
            _go_between(request, descriptors)
            return
        for descriptor in descriptors:
            os.close(descriptor)


def _go_between(request: bytes, descriptors: list[int]) -> None:
    """Enters the sandbox and forks again, since only a child is in its pid namespace. Returns there."""
    stream, *passed = descriptors
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    reply = _make_calls(json.loads(request), passed)
    if reply is None:
        pid = os.fork()
        if pid == 0:
            os.setpgid(0, 0)
            for descriptor in descriptors:
                os.close(descriptor)
            return
        reply = b'{"pid":%d}' % pid
    try:
        os.write(stream, reply)
        os.read(stream, 1)
    finally:
        os._exit(0)


def _make_calls(calls: list[list[Any]], passed: list[int]) -> bytes | None:
    """Returns the reply for the first call that fails."""
    kept: list[Any] = []

    def word(argument: Any) -> int:
        if isinstance(argument, int):
            return argument
        if isinstance(argument, dict):
            return passed[int(argument["passed"])]
        if isinstance(argument, str):
            memory = argument.encode() + b"\0"
        else:
            memory = b"".join([word(part).to_bytes(8, "little") for part in argument])
        kept.append(memory)
        return _address_of(memory)

    for index, call in enumerate(calls):
        words = [word(argument) for argument in call]
        if _syscall(*words, *[0] * (CALL_WORDS - len(words))) < 0:
            return b'{"call":%d,"errno":%d}' % (index, ctypes.get_errno())
    return None


def _address_of(memory: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(memory), ctypes.c_void_p).value or 0
