"""The ways in which a function may be written, and what it may return."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, unquote

from . import flask_form, websocket
from .awaiter import Awaiter
from .loader import Function
from .main_thread import MainThread
from .results import normalise
from .servers import AsyncServer, Server
from .wire import Handler, Request, Response

if TYPE_CHECKING:
    from flask import Flask

PARAMS_PREFIX = "x-fission-params-"


def adapt(function: Function, app: Flask | None, awaiter: Awaiter) -> Server:
    handler = _handler(function, app, awaiter)
    return AsyncServer(handler, awaiter.loop()) if _is_async(function) else MainThread(handler, awaiter.busy)


def _handler(function: Function, app: Flask | None, awaiter: Awaiter) -> Handler:
    """Picks the form by the function's parameters."""
    count = _argument_count(function)
    sockets = os.environ.get("WSGI_FRAMEWORK") == "GEVENT" and _takes_two(function)

    def call(*arguments: object) -> Any:
        return normalise(awaiter.resolve(function(*arguments)))

    def plain(request: Request) -> Response:
        if count == 0:
            return _respond(call())
        return _respond(call(*(Event(request), _context(request))[:count]))

    answer: Handler = flask_form.handler(app, call) if count == 0 and app is not None else plain
    if not sockets:
        return answer
    clients: list[websocket.WebSocket] = []

    def handle(request: Request) -> Response | None:
        if not websocket.requested(request):
            return answer(request)
        with flask_form.request_context(app, request):
            websocket.serve(request, _with_own_loop(function), clients)
        return None

    return handle


def _is_async(function: Function) -> bool:
    candidates = (function, type(function).__call__)
    return any(inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in candidates)


def _takes_two(function: Function) -> bool:
    """With optional parameters, one function answers both calls and sockets."""
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        return False
    return True


def _argument_count(function: Function) -> int:
    """Fission passes nothing, so optional parameters count only if the first is `event`."""
    positional = [
        p
        for p in inspect.signature(function).parameters.values()
        if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    required = [p for p in positional if p.default is p.empty]
    if len(required) > 2:
        raise TypeError("the function must take no arguments, or (event, context)")
    return min(len(positional), 2) if positional and positional[0].name == "event" else len(required)


def _with_own_loop(function: Function) -> Function:
    """A socket's methods block, so on the shared loop one socket would hold up all others."""
    if not inspect.iscoroutinefunction(function):
        return function
    import asyncio  # Slow to import, and seldom needed.

    return lambda *arguments: asyncio.run(function(*arguments))


class Headers(dict[str, str]):
    """A mapping whose keys ignore case."""

    def __getitem__(self, name: str) -> str:
        return super().__getitem__(name.lower())

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


class Event(dict[str, object]):
    """A call. Its keys are attributes too, and it can be returned as JSON."""

    def __init__(self, request: Request) -> None:
        self.raw_body = request.body.readall()
        query = parse_qs(request.query, keep_blank_values=True)
        super().__init__(
            method=request.method,
            path=unquote(request.path),
            url=request.headers.get("x-fission-full-url", ""),
            query={name: values[0] for name, values in query.items()},
            query_all=query,
            params=Headers(
                (name.removeprefix(PARAMS_PREFIX), value.encode("latin-1").decode(errors="replace"))
                for name, value in request.headers.items()
                if name.startswith(PARAMS_PREFIX)
            ),
            headers=Headers(request.headers),
            body=self.raw_body.decode(errors="replace"),
        )

    def __getattr__(self, name: str) -> object:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def _context(request: Request) -> SimpleNamespace:
    return SimpleNamespace(
        function_name=request.headers.get("x-fission-function-name", ""),
        namespace=request.headers.get("x-fission-function-namespace", ""),
    )


def _respond(result: Any) -> Response:
    """Takes what Flask takes: a body, alone or in a tuple with a status, headers or both."""
    status = 204 if result is None else 200
    headers: list[tuple[str, str]] = []
    if isinstance(result, tuple):
        result, *extras = result
        for extra in extras:
            if isinstance(extra, (int, str)):
                status = int(extra if isinstance(extra, int) else extra.split()[0])
            elif extra is not None:
                headers = extra

    body: bytes | Iterator[bytes]
    content_type = "text/html; charset=utf-8"
    if result is None or isinstance(result, str):
        body = (result or "").encode()
    elif isinstance(result, (bytes, bytearray)):
        body, content_type = bytes(result), "application/octet-stream"
    elif isinstance(result, Iterator):
        body = (part.encode() if isinstance(part, str) else part for part in result)
    else:
        body, content_type = json.dumps(result).encode(), "application/json"
    if all(name.lower() != "content-type" for name, _ in headers):
        headers.append(("Content-Type", content_type))
    return status, headers, body
