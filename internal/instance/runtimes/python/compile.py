"""Compiles a package's modules without running them. tenon_runtime/compiled.py reads the result.

The arguments are the package's directory, and the most seconds of CPU and bytes to spend. What is left when
either runs out stays uncompiled. The result goes to the working directory.
"""

from __future__ import annotations

import marshal
import os
import sys
import time
from binascii import crc32
from collections.abc import Iterator
from typing import BinaryIO

sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))

from tenon_runtime import compiled

# Compiling takes some hundred times a file's size in memory.
MAX_SOURCE = 2 << 20
NEVER_IMPORTED = {"tests", "__pycache__"}


def sources(root: str) -> Iterator[str]:
    """Yields the shallowest first, which are the likeliest to be imported."""
    directories = [root]
    for directory in directories:
        for entry in os.scandir(directory):
            if entry.is_dir(follow_symlinks=False) and entry.name not in NEVER_IMPORTED:
                directories.append(entry.path)
            elif entry.name.endswith(".py") and entry.is_file() and entry.stat().st_size <= MAX_SOURCE:
                yield entry.path


def append(out: BinaryIO, data: bytes) -> compiled.Part:
    offset = out.tell()
    out.write(data)
    return offset, len(data), crc32(data)


def main(root: str, seconds: str, size: str) -> None:
    index: compiled.Index = {}
    with open(compiled.FILE_NAME, "wb") as out:
        for path in sources(root):
            if time.process_time() > float(seconds) or out.tell() > int(size):
                break
            try:
                with open(path, "rb") as source:
                    code = marshal.dumps(compile(source.read(), path, "exec", dont_inherit=True))
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                continue  # An import of it reports the error.
            index[path] = compiled.stamp(path), append(out, code)
        out.write(compiled.TRAILER.pack(*append(out, marshal.dumps(index))))


if __name__ == "__main__":
    main(*sys.argv[1:])
