"""The form of Fission's FastAPI image: a function of one argument, FastAPI's request.

As in that image, every call runs on one event loop, on the thread that imported the function.
Connections keep their threads, and pass each call to that loop by ASGI.
"""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import inspect
import logging
import os
import sys
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any
from urllib.parse import unquote

from . import loader, traces
from .event_loop import EventLoop
from .servers import AsyncServer
from .wire import Request, Response

METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]

Message = dict[str, Any]


def preload() -> None:
    """Imports FastAPI if it is installed. If not, the archive may bring it."""
    with contextlib.suppress(ImportError):
        importlib.import_module("fastapi")


def load(path: str, entrypoint: str, events: EventLoop) -> AsyncServer:
    level = os.environ.get("LOG_LEVEL", "")
    known = level in ("DEBUG", "WARNING", "ERROR", "CRITICAL")
    logging.basicConfig(stream=sys.stdout, level=level if known else "INFO")
    app = events.loop.run_until_complete(_application(path, entrypoint))

    def call(request: Request) -> Response:
        exchange = Exchange(events.loop, app, request)
        start = exchange.next()
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in start["headers"]]
        return start["status"], headers, exchange.body()

    return AsyncServer(call, events)


async def _application(path: str, entrypoint: str) -> Any:
    """A coroutine, so that the function's module finds a running loop."""
    fastapi: Any = importlib.import_module("fastapi")
    function = loader.load(path, entrypoint)
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise loader.unfit(function, "the function must take one argument, FastAPI's request") from None

    async def call(request: Any) -> Any:
        result = function(request)
        return await result if inspect.isawaitable(result) else result

    call.__annotations__ = {"request": fastapi.Request}
    app = fastapi.FastAPI(openapi_url=None)  # Every path is the function's, /docs too.
    app.add_api_route("/{path_name:path}", call, methods=METHODS)
    return app


class Exchange:
    """One call. The application's messages pass to the connection's thread one at a time."""

    def __init__(self, loop: asyncio.AbstractEventLoop, app: Any, request: Request) -> None:
        self._loop = loop
        self._unread: bytes | None = request.body.readall()
        self._messages: SimpleQueue[Message | None] = SimpleQueue()
        self._first = b""
        self._complete = False
        self._task = asyncio.run_coroutine_threadsafe(self._run(app, _scope(request)), loop)

    async def _run(self, app: Any, scope: Message) -> None:
        self._slots, self._answered = asyncio.Semaphore(2), asyncio.Event()  # A head, and one part.
        try:
            await app(scope, self._receive, self._send)
        except Exception as error:
            traces.log(error)
        finally:
            self._messages.put(None)

    async def _receive(self) -> Message:
        body, self._unread = self._unread, None
        if body is not None:
            return {"type": "http.request", "body": body}
        await self._answered.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        await self._slots.acquire()
        self._messages.put(message)
        if message["type"] == "http.response.body" and not message.get("more_body"):
            self._answered.set()

    def next(self) -> Message:
        message = self._messages.get()
        if message is None:
            raise ConnectionError("the function's answer broke off")
        self._loop.call_soon_threadsafe(self._slots.release)
        return message

    def _part(self) -> bytes:
        message = self.next()
        self._complete = not message.get("more_body")
        return bytes(message.get("body", b""))

    def body(self) -> bytes | Exchange:
        """Returns the body if it is one part, and else what streams it."""
        self._first = self._part()
        return self._first if self._complete else self

    def __iter__(self) -> Iterator[bytes]:
        yield self._first
        while not self._complete:
            yield self._part()

    def close(self) -> None:
        """Stops a stream whose caller has gone. The background tasks of a whole answer go on."""
        if not self._complete:
            self._task.cancel()


def _scope(request: Request) -> Message:
    return {
        "type": "http",
        "asgi": {"version": "3.0"},
        "http_version": "1.1",
        "method": request.method,
        "scheme": "https" if request.headers.get("x-forwarded-proto") == "https" else "http",
        "root_path": "",
        "path": unquote(request.path),
        "raw_path": request.path.encode("latin-1"),
        "query_string": request.query.encode("latin-1"),
        "headers": [(k.encode("latin-1"), v.encode("latin-1")) for k, v in request.headers.items()],
        "client": (request.headers.get("x-forwarded-for", "").rpartition(" ")[2], 0),
        "server": ("localhost", 8888),
    }
