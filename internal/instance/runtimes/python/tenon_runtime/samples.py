"""The functions with which a parent rehearses."""

from typing import Any


def plain(event: Any, context: Any) -> dict[str, str]:
    print(end="")
    return {"message": f"{event.method} for {event.query.get('name')}"}


def text() -> str:
    return "Hello"


def data() -> tuple[dict[str, str], int]:
    return {"message": "Hello"}, 200
