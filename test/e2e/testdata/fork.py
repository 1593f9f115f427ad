"""Says what a fork may have in common with another, and then leaves its own marks."""

import json
import os
import random
import ssl
import tempfile
import uuid


def main(event, context):
    marks = [getattr(json, "mark", ""), os.environ.get("MARK", ""), *os.listdir("/tmp")]
    json.mark = os.environ["MARK"] = event.query["mark"]
    with tempfile.NamedTemporaryFile(delete=False) as file, open("/proc/self/maps") as maps:
        numbers = [random.random(), uuid.uuid4(), ssl.RAND_bytes(8).hex(), file.name]
        return {
            "random": [str(number) for number in numbers],
            "hash": str(hash("text")),
            "marks": "".join(marks),
            "variables": dict(os.environ),
            "maps": maps.read(),
            "processes": sorted(name for name in os.listdir("/proc") if name.isdigit()),
        }
