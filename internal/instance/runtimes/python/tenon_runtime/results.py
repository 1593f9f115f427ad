"""Brings what a function returns into one shape, for the plain form and for Flask's."""

from __future__ import annotations

import binascii
from typing import Any

HeaderList = list[tuple[str, str]]

RESPONSE_KEYS = {"statusCode", "headers", "multiValueHeaders", "cookies", "body", "isBase64Encoded"}


def normalise(result: Any) -> Any:
    """Turns a dict that describes a response into a tuple, and a tuple's headers into a list of pairs."""
    if _describes_response(result):
        body = result.get("body")
        if result.get("isBase64Encoded") and body:
            body = binascii.a2b_base64(body)
        several = header_list(result.get("multiValueHeaders"))
        headers = several + [pair for pair in header_list(result.get("headers")) if pair not in several]
        headers += header_list({"Set-Cookie": result.get("cookies") or []})
        return "" if body is None else body, result["statusCode"], headers
    if isinstance(result, tuple) and result:
        body, *extras = result
        return (body, *(e if e is None or isinstance(e, (int, str)) else header_list(e) for e in extras))
    return result


def _describes_response(result: Any) -> bool:
    """Distinguishes {"statusCode": 404, "body": …} from data like {"statusCode": 404, "message": …}."""
    if not isinstance(result, dict):
        return False
    status = result.get("statusCode")
    return isinstance(status, int) and 200 <= status <= 599 and result.keys() <= RESPONSE_KEYS


def header_list(headers: Any) -> HeaderList:
    """Takes a mapping, pairs, or a library's class for headers. A value may be a list of values."""
    # The first two are for the classes of httpx, Starlette and Werkzeug, whose items() lose repeated names.
    for method in ("multi_items", "lists", "items"):
        if hasattr(headers, method):
            headers = getattr(headers, method)()
            break
    return [
        (_text(name), _text(value))
        for name, values in headers or ()
        for value in (values if isinstance(values, (list, tuple, set)) else [values])
    ]


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
