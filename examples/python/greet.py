"""Greets whoever the route names, with a word from a Secret."""

from pathlib import Path
from typing import Any


def main(event: Any, context: Any) -> dict[str, str]:
    word = Path("/secrets", context.namespace, "greeting", "word").read_text()
    return {"message": f"{word}, {event.params['name']}!"}
