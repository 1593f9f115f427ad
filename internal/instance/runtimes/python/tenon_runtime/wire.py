"""HTTP/1.1 on one connection. The peer is always Tenon, so requests are well formed."""

from __future__ import annotations

import io
import os
import socket
import traceback
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

FRAMING_HEADERS = ("content-length", "transfer-encoding", "connection")
PHRASES = {status.value: status.phrase for status in HTTPStatus}


class Body(io.RawIOBase):
    """A request's body, read as it arrives."""

    def __init__(self, source: io.BufferedReader, headers: dict[str, str]) -> None:
        self._source = source
        self._chunked = "transfer-encoding" in headers
        self._left = int(headers.get("content-length", 0))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        if self._left == 0 and self._chunked:
            self._next_chunk()
        view = memoryview(buffer)
        if self._left == 0 or not view:
            return 0
        data = self._source.read1(min(self._left, len(view)))
        if not data:
            raise ConnectionError("the request's body was cut short")
        view[: len(data)] = data
        self._left -= len(data)
        return len(data)

    def _next_chunk(self) -> None:
        line = self._source.readline()
        if line == b"\r\n":  # The end of the chunk before.
            line = self._source.readline()
        if not line:
            raise ConnectionError("the request's body was cut short")
        self._left = int(line, 16)
        if self._left == 0:
            self._chunked = False
            while self._source.readline().strip():  # Trailers.
                pass

    def discard(self) -> None:
        while self._left or self._chunked:
            self.readinto(bytearray(65536))


class Request(NamedTuple):
    method: str
    path: str
    query: str
    headers: dict[str, str]  # Names are in lower case.
    body: Body
    connection: socket.socket
    source: io.BufferedReader


class Response(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes | Iterable[bytes]


# A handler returns None once it has taken over the connection.
Handler = Callable[[Request], "Response | None"]


def serve(connection: socket.socket, handler: Handler) -> None:
    """Answers the calls on one connection until it closes."""
    with connection, connection.makefile("rb") as source:
        try:
            while (request := _read(connection, source)) and _answer(request, handler):
                request.body.discard()
        except ConnectionError:
            pass
        except SystemExit as stop:  # In a thread it would end only the thread.
            os._exit(stop.code if isinstance(stop.code, int) else 1)


def _read(connection: socket.socket, source: io.BufferedReader) -> Request | None:
    line = source.readline()
    if not line:
        return None
    method, target, _ = line.decode("latin-1").split(" ", 2)
    headers: dict[str, str] = {}
    while line := source.readline().rstrip(b"\r\n"):
        name, _, value = line.decode("latin-1").partition(":")
        name, value = name.lower(), value.strip(" \t")
        separator = "; " if name == "cookie" else ", "
        headers[name] = headers[name] + separator + value if name in headers else value
    path, _, query = target.partition("?")
    return Request(method, path, query, headers, Body(source, headers), connection, source)


def _answer(request: Request, handler: Handler) -> bool:
    """Returns whether the connection can carry another call."""
    try:
        response = handler(request)
        if response is None:
            return False
        head = _head(response)
    except Exception:
        traceback.print_exc()
        response = Response(500, [("Content-Type", "text/plain")], b"Internal server error")
        head = _head(response)
    send, body = request.connection.sendall, response.body
    try:
        if request.method == "HEAD" or response.status in (204, 304):
            send(head)
        elif isinstance(body, bytes):
            send(head + body)
        else:
            send(head)
            for chunk in filter(None, body):
                send(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            send(b"0\r\n\r\n")
    finally:
        if close := getattr(body, "close", None):
            close()
    return True


def _head(response: Response) -> bytes:
    lines = [f"HTTP/1.1 {response.status:d} {PHRASES.get(response.status, 'Status')}"]
    lines += [f"{k}: {v}" for k, v in response.headers if k.lower() not in FRAMING_HEADERS]
    if any("\r" in line or "\n" in line for line in lines):
        raise ValueError("a response header holds a line break")
    if response.status in (204, 304):
        pass
    elif isinstance(response.body, bytes):
        lines.append(f"Content-Length: {len(response.body)}")
    else:
        lines.append("Transfer-Encoding: chunked")
    text = "\r\n".join([*lines, "\r\n"])
    try:
        return text.encode("latin-1")
    except UnicodeEncodeError:
        return text.encode()
