"""Fission's form: a function of no arguments, which finds the call in Flask's `request`."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlencode

from . import traces
from .wire import Body, Handler, Request, Response

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer
    from flask import Flask

# A longer body is streamed, so that it is not held twice.
MAX_JOINED = 1 << 20
STATIC = "/static/"


def create() -> Flask | None:
    """Returns an application, if Flask can be imported."""
    try:
        import flask
    except ImportError:
        return None
    app = flask.Flask("function", static_folder=None, root_path="/")
    app.logger.addFilter(_trim_traceback)
    app.logger.setLevel("DEBUG")
    app.url_build_error_handlers.append(_static_url)
    return app


def _trim_traceback(record: logging.LogRecord) -> bool:
    """Flask logs the error of a call itself."""
    if record.exc_info and (error := record.exc_info[1]):
        record.exc_info = type(error), error, traces.own(error)
    return True


def _static_url(error: Exception, endpoint: str, values: dict[str, Any]) -> Any:
    """Answers url_for("static", filename=…), for which Fission's application has a rule."""
    if endpoint != "static" or "filename" not in values:
        return None
    query = urlencode({k: v for k, v in values.items() if k != "filename" and not k.startswith("_")})
    return STATIC + quote(str(values["filename"])) + ("?" + query if query else "")


def loading(app: Flask | None) -> contextlib.AbstractContextManager[object]:
    """Lets a module use `current_app` while it is imported."""
    if app is None:
        return contextlib.nullcontext()
    app.root_path = os.getcwd()
    return app.app_context()


def request_context(app: Flask | None, request: Request) -> contextlib.AbstractContextManager[object]:
    return contextlib.nullcontext() if app is None else app.request_context(_environ(request))


def handler(app: Flask, function: Callable[[], Any]) -> Handler:
    from flask import request as current
    from werkzeug.datastructures import Headers

    # Not a URL rule: compiling one takes longer than the rest of a cold start.
    @app.before_request
    def call() -> Any:
        if app.has_static_folder and current.method in ("GET", "HEAD") and current.path.startswith(STATIC):
            return app.send_static_file(current.path.removeprefix(STATIC))
        result = function()
        if isinstance(result, tuple) and result:  # Of a list's pairs, Flask keeps only each name's last.
            body, *extras = result
            return (body, *(Headers(extra) if isinstance(extra, list) else extra for extra in extras))
        return ("", 204) if result is None else result

    def handle(request: Request) -> Response:
        started: list[Any] = []

        def start_response(status: str, headers: Any, exc_info: Any = None, /) -> Any:
            started[:] = int(status[:3]), headers

        body = app(_environ(request), start_response)
        status, headers = started
        length = next((int(v) for k, v in headers if k == "Content-Length"), None)
        if length is None or length > MAX_JOINED or request.method == "HEAD":
            return status, headers, body
        try:
            return status, headers, b"".join(body)
        finally:
            if close := getattr(body, "close", None):
                close()

    return handle


class _Input(io.RawIOBase):
    def __init__(self, body: Body) -> None:
        self._body = body

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer)
        data = self._body.read(len(view))
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._body.readall()


def _input(body: Body) -> io.BufferedIOBase:
    return io.BytesIO(body.readall()) if body.arrived() else io.BufferedReader(_Input(body))


def _environ(request: Request) -> dict[str, Any]:
    environ: dict[str, Any] = {
        "REQUEST_METHOD": request.method,
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(request.path, "latin-1"),
        "QUERY_STRING": request.query,
        "SERVER_NAME": "localhost",
        "SERVER_PORT": "8888",
        "SERVER_PROTOCOL": "HTTP/1.1",
        "REMOTE_ADDR": request.headers.get("x-forwarded-for", "").rpartition(" ")[2],
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "https" if request.headers.get("x-forwarded-proto") == "https" else "http",
        "wsgi.input": _input(request.body),
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": False,
        "wsgi.run_once": False,
    }
    for name, value in request.headers.items():
        key = name.upper().replace("-", "_")
        key = key if name in ("content-type", "content-length") else "HTTP_" + key
        if "_" not in name or key not in environ:  # A header A_B must not override A-B.
            environ[key] = value
    return environ
