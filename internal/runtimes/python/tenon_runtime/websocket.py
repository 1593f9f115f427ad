"""The server's side of RFC 6455, with the methods of Fission's gevent sockets."""

from __future__ import annotations

import contextlib
import struct
import threading

from .loader import Function
from .wire import Request

ACCEPT_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
MAX_MESSAGE = 32 << 20
TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
NORMAL, PROTOCOL_ERROR, TOO_BIG = 1000, 1002, 1009


def requested(request: Request) -> bool:
    return request.headers.get("upgrade", "").lower() == "websocket"


def serve(request: Request, function: Function, clients: list[WebSocket]) -> None:
    """Calls function(socket, clients), and closes the socket when that returns."""
    import base64
    import hashlib

    key = request.headers.get("sec-websocket-key", "") + ACCEPT_SUFFIX
    accept = base64.b64encode(hashlib.sha1(key.encode(), usedforsecurity=False).digest())
    request.connection.sendall(
        b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        b"Sec-WebSocket-Accept: %b\r\n\r\n" % accept
    )
    socket = WebSocket(request)
    clients.append(socket)
    try:
        function(socket, clients)
    finally:
        clients.remove(socket)
        socket.close()


class WebSocket:
    def __init__(self, request: Request) -> None:
        self.closed = False
        self._request = request
        self._sending = threading.Lock()

    def send(self, message: str | bytes | None) -> None:
        if isinstance(message, str):
            self._send(TEXT, message.encode())
        elif message is not None:
            self._send(BINARY, bytes(message))

    def receive(self) -> str | bytes | None:
        """Returns the next message, or None once the socket has closed."""
        kind, message = BINARY, bytearray()
        while not self.closed:
            try:
                final, opcode, payload = self._read_frame(MAX_MESSAGE - len(message))
            except ConnectionError:
                self.closed = True
                break
            if opcode == CLOSE:
                self.close()
            elif opcode == PING:
                self._send(PONG, payload)
            elif opcode != PONG:
                kind = opcode or kind
                message += payload
                if final:
                    return message.decode(errors="replace") if kind == TEXT else bytes(message)
        return None

    def close(self, code: int = NORMAL, message: str = "") -> None:
        self._send(CLOSE, struct.pack("!H", code) + message.encode()[:123])
        self.closed = True

    def _read_frame(self, room: int) -> tuple[bool, int, bytes]:
        first, second = self._read(2)
        size = second & 0x7F
        if size > 125:
            size = int.from_bytes(self._read(2 if size == 126 else 8), "big")
        if size > room or not second & 0x80:
            self.close(TOO_BIG if size > room else PROTOCOL_ERROR)
            raise ConnectionError("the frame was refused")
        mask = (self._read(4) * (size // 4 + 1))[:size]
        payload = int.from_bytes(self._read(size), "big") ^ int.from_bytes(mask, "big")
        return bool(first & 0x80), first & 0x0F, payload.to_bytes(size, "big")

    def _read(self, size: int) -> bytes:
        data = self._request.source.read(size)
        if len(data) < size:
            raise ConnectionError("the socket closed")
        return data

    def _send(self, opcode: int, payload: bytes) -> None:
        size = len(payload)
        if size < 126:
            head = struct.pack("!BB", 0x80 | opcode, size)
        elif size < 1 << 16:
            head = struct.pack("!BBH", 0x80 | opcode, 126, size)
        else:
            head = struct.pack("!BBQ", 0x80 | opcode, 127, size)
        # One client that has gone must not fail a broadcast to the others.
        with self._sending, contextlib.suppress(OSError):
            if not self.closed:
                self._request.connection.sendall(head + payload)
