"""Runs a call on the thread that imported the function, whenever that is free.

Fission's server has one thread, and functions count on it: a SQLite connection made at
import, or a signal handler, works on no other.

Passing a call between threads costs more than a short call does. So the main thread itself watches the
connections, and answers one after the other. It waits for nothing but the function. A second thread, the
relief, steps in when a call holds up others: it lends their connections to threads of their own. Such a
thread gives its connection back at the first call that finds the main thread free.
"""

from __future__ import annotations

import traceback
from _thread import allocate_lock, start_new_thread
from collections.abc import Callable
from queue import SimpleQueue
from socket import SocketType
from time import monotonic, sleep, thread_time

from . import shutdown, wire
from .poller import Poller
from .signals import Wakeups
from .wire import NO_WAIT, Connection, Handler, Request

# A call holds up the others once it has run for this long. While calls wait, the relief looks this often.
PATIENCE_SECONDS = 0.001
# A call has blocked if it was off the CPU for this long. After several in a row, the relief has no patience.
BLOCKED_SECONDS = 0.0001
BLOCKED_IN_A_ROW = 3


class MainThread:
    _listener: SocketType
    _poller: Poller

    def __init__(self, handler: Handler, busy: Callable[[], bool]) -> None:
        """busy reports whether the function has work in the background."""
        self._handler = handler
        self._busy = busy
        self._stopped = False
        self._wakeups: Wakeups | None = None
        # The relief acts only while it holds the lock and the main thread is in a call.
        # The lock also keeps _watched and _poller in step.
        self._lock = allocate_lock()
        self._watched: dict[int, Connection] = {}
        self._calling: Connection | None = None
        self._called_at = 0.0
        self._blocked_calls = 0
        # A connection's thread waits here between loans. False ends it.
        self._loans: dict[Connection, SimpleQueue[bool]] = {}

    def run(self, listener: SocketType, wakeups: Wakeups) -> None:
        self.open(listener, wakeups)
        start_new_thread(self._relieve, ())
        while not self._stopped:
            self.handle_events()
        shutdown.wait_while(self._busy)

    def open(self, listener: SocketType, wakeups: Wakeups) -> None:
        listener.setblocking(False)
        self._listener = listener
        self._wakeups = wakeups
        self._poller = Poller()
        self._poller.register(listener.fileno())
        self._poller.register(wakeups.fileno())

    def handle_events(self) -> None:
        """Waits until there are any."""
        for descriptor in self._poller.wait():
            if connection := self._watched.get(descriptor):
                self._answer(descriptor, connection)
            else:
                with self._lock:
                    self._attend(descriptor)

    def close(self) -> None:
        """Undoes open, where run has not been called."""
        for connection in self._watched.values():
            self._close(connection)
        self._poller.close()

    def stop(self) -> None:
        self._stopped = True
        if self._wakeups is not None:
            self._wakeups.wake()

    def _answer(self, descriptor: int, connection: Connection) -> None:
        try:
            request = connection.receive(NO_WAIT)
            if request is None:
                return
            usable = self._call(descriptor, request)
            if usable and connection.try_to_finish():
                return
        except ConnectionError:
            usable = False
        except Exception:  # It costs one connection, as it does on any other thread.
            traceback.print_exc()
            usable = False
        with self._lock:
            self._unwatch(descriptor)
            if usable:
                self._lend(connection)
            else:
                self._close(connection)

    def _call(self, descriptor: int, request: Request) -> bool:
        """The main thread is free again before the answer is sent, so that the caller's next call gets it."""
        self._called_at = monotonic()
        off_cpu = self._called_at - thread_time()
        self._calling = connection = request.connection
        try:
            return connection.call(request, self._handler)
        finally:
            self._count_blocked(off_cpu)
            with self._lock:
                self._calling = None
                if descriptor not in self._watched:
                    self.watch(connection)

    def _count_blocked(self, off_cpu_before: float) -> None:
        now = monotonic()
        long_enough = now - self._called_at > BLOCKED_SECONDS  # This spares a short call a system call.
        blocked = long_enough and now - thread_time() - off_cpu_before > BLOCKED_SECONDS
        self._blocked_calls = self._blocked_calls + 1 if blocked else 0

    def _attend(self, descriptor: int) -> None:
        """Handles an event that is not a connection's."""
        if descriptor == self._listener.fileno():
            try:
                self.watch(wire.accept(self._listener))
            except BlockingIOError:
                pass
            except OSError:  # At the limit of descriptors, or of memory.
                traceback.print_exc()
                sleep(shutdown.POLL_SECONDS)
        elif self._wakeups is not None and descriptor == self._wakeups.fileno():
            self._wakeups.clear()

    def _relieve(self) -> None:
        while not self._stopped:
            readable = self._poller.wait()
            with self._lock:
                held_up = self._holds_up()
                if held_up:
                    for descriptor in readable:
                        self._divert(descriptor)
            if not held_up:
                sleep(PATIENCE_SECONDS)

    def _holds_up(self) -> bool:
        """Reports whether the main thread is in a call that is slow, or likely to be."""
        if self._calling is None:
            return False
        return self._blocked_calls >= BLOCKED_IN_A_ROW or monotonic() - self._called_at > PATIENCE_SECONDS

    def _divert(self, descriptor: int) -> None:
        connection = self._watched.get(descriptor)
        if connection is None:
            self._attend(descriptor)
            return
        self._unwatch(descriptor)
        if connection is not self._calling:  # That one's event is the body that its call reads.
            self._lend(connection)

    def _lend(self, connection: Connection) -> None:
        if connection not in self._loans:
            self._loans[connection] = SimpleQueue()
            try:
                start_new_thread(self._serve_loans, (connection, self._loans[connection]))
            except RuntimeError:  # At the limit of threads.
                traceback.print_exc()
                self._close(connection)
                return
        self._loans[connection].put(True)

    def _serve_loans(self, connection: Connection, loans: SimpleQueue[bool]) -> None:
        """The thread lasts as long as its connection, and so does what the function keeps for each thread."""
        with wire.closing(connection):
            while loans.get() and self._serve_until_main_is_free(connection):
                with self._lock:
                    self.watch(connection)
        self._loans.pop(connection, None)

    def _serve_until_main_is_free(self, connection: Connection) -> bool:
        """Returns whether the connection can carry another call."""
        connection.finish()
        while True:
            if not connection.unread:
                if self._calling is not None:
                    connection.wait()
                if self._calling is None:
                    return True
            if not connection.answer_next(self._handler):
                return False

    def watch(self, connection: Connection) -> None:
        self._watched[connection.socket.fileno()] = connection
        self._poller.register(connection.socket.fileno())

    def _unwatch(self, descriptor: int) -> None:
        del self._watched[descriptor]
        self._poller.unregister(descriptor)

    def _close(self, connection: Connection) -> None:
        connection.socket.close()
        if loans := self._loans.pop(connection, None):
            loans.put(False)
