"""The server's side of RFC 6455, with the methods of Fission's gevent sockets."""

from __future__ import annotations

import struct
from _thread import allocate_lock, get_ident
from queue import Empty
from socket import MSG_DONTWAIT

from .loader import Function
from .wire import Request

ACCEPT_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
MAX_MESSAGE = 32 << 20
READ_SIZE = 1 << 16
TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
NORMAL, PROTOCOL_ERROR, TOO_BIG = 1000, 1002, 1009


def requested(request: Request) -> bool:
    return request.headers.get("upgrade", "").lower() == "websocket"


def serve(request: Request, function: Function, clients: list[WebSocket]) -> None:
    """Calls function(socket, clients), and closes the socket when that returns."""
    import base64
    import hashlib

    socket = WebSocket(request)
    key = request.headers.get("sec-websocket-key", "") + ACCEPT_SUFFIX
    accept = base64.b64encode(hashlib.sha1(key.encode(), usedforsecurity=False).digest())
    request.connection.socket.sendall(
        b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        b"Sec-WebSocket-Accept: %b\r\n\r\n" % accept
    )
    clients.append(socket)
    try:
        function(socket, clients)
    except ClosedError:
        pass
    finally:
        clients.remove(socket)
        socket.close()


class ClosedError(EOFError):
    """Ends a function that only sends, once its client has gone."""


class WebSocket:
    """A WebSocket. It reads at most one message ahead, and only within its methods, so it needs no thread."""

    def __init__(self, request: Request) -> None:
        self.closed = False
        self.status: int | None = None
        self._connection = request.connection.socket
        self._owner = get_ident()
        self._sending, self._reading = allocate_lock(), allocate_lock()
        self._limit = MAX_MESSAGE
        self._kind, self._parts = BINARY, bytearray()
        self._message: str | bytes | None = None
        self._unread = bytearray(request.connection.unread)  # What came along with the handshake.

    def set_max_message_length(self, length: int) -> None:
        self._limit = min(length, MAX_MESSAGE)

    def send(self, message: str | bytes | None) -> None:
        if message is None:
            return
        # A client that has gone ends its own function, but must not fail a broadcast to the others.
        own = get_ident() == self._owner
        if self.closed and own:
            raise ClosedError("the socket has closed")
        if isinstance(message, str):
            self._send(TEXT, message.encode())
        else:
            self._send(BINARY, bytes(message))
        if own and self._reading.acquire(blocking=False):
            try:
                self._read(wait=False)  # Or a function that never receives would miss pings and the close.
            finally:
                self._reading.release()

    def receive(self) -> str | bytes | None:
        """Returns the next message, or None once the socket has closed."""
        return self._take(wait=True)

    def receive_nowait(self) -> str | bytes | None:
        """Raises queue.Empty where receive would wait."""
        message = self._take(wait=False)
        if message is None and not self.closed:
            raise Empty
        return message

    def close(self, code: int = NORMAL, message: str = "", *, status: int | None = None) -> None:
        self._send(CLOSE, struct.pack("!H", status or code) + message.encode()[:123])
        self.closed = True

    def _take(self, *, wait: bool) -> str | bytes | None:
        with self._reading:
            self._read(wait=wait)
            message, self._message = self._message, None
        return message

    def _read(self, *, wait: bool) -> None:
        """Goes through frames until there is a message."""
        while self._message is None and not self.closed:
            if self._next_frame():
                continue
            try:
                data = self._connection.recv(READ_SIZE, 0 if wait else MSG_DONTWAIT)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            self._unread += data
            if not data:
                self.closed = True

    def _next_frame(self) -> bool:
        """Returns False if more bytes are needed."""
        unread = self._unread
        if len(unread) < 2:
            return False
        first, masked, size = unread[0], unread[1] & 0x80, unread[1] & 0x7F
        mask_at = {126: 4, 127: 10}.get(size, 2)
        if len(unread) < mask_at:
            return False
        if size > 125:
            size = int.from_bytes(unread[2:mask_at], "big")
        allowed = 125 if first & CLOSE else self._limit - len(self._parts)
        if size > allowed or not masked:
            self.close(TOO_BIG if size > allowed else PROTOCOL_ERROR)
            return True
        start = mask_at + 4
        if len(unread) < start + size:
            return False
        mask = (unread[mask_at:start] * (size // 4 + 1))[:size]
        payload = int.from_bytes(unread[start : start + size], "big") ^ int.from_bytes(mask, "big")
        del unread[: start + size]
        self._handle(bool(first & 0x80), first & 0x0F, payload.to_bytes(size, "big"))
        return True

    def _handle(self, final: bool, opcode: int, payload: bytes) -> None:
        if opcode == CLOSE:
            self.status = int.from_bytes(payload[:2], "big") or None
            self.close()
        elif opcode == PING:
            self._send(PONG, payload)
        elif opcode != PONG:
            self._kind = opcode or self._kind
            self._parts += payload
            if final:
                whole, self._parts = self._parts, bytearray()
                self._message = whole.decode(errors="replace") if self._kind == TEXT else bytes(whole)

    def _send(self, opcode: int, payload: bytes) -> None:
        size = len(payload)
        if size < 126:
            head = struct.pack("!BB", 0x80 | opcode, size)
        elif size < 1 << 16:
            head = struct.pack("!BBH", 0x80 | opcode, 126, size)
        else:
            head = struct.pack("!BBQ", 0x80 | opcode, 127, size)
        with self._sending:
            try:
                if not self.closed:
                    self._connection.sendall(head + payload)
            except OSError:
                self.closed = True
