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
from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash
from typing import BinaryIO

sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))

from tenon_runtime import compiled

# Compiling takes some hundred times a file's size in memory.
MAX_SOURCE = 2 << 20
NEVER_IMPORTED = {"tests", "__pycache__"}
# The flags in the header of such a .pyc file.
CHECKED_BY_HASH = (3).to_bytes(4, "little")


def sources(root: str) -> Iterator[str]:
    """Yields the shallowest first, which are the likeliest to be imported."""
    directories = [root]
    for directory in directories:
        for entry in os.scandir(directory):
            if entry.is_dir(follow_symlinks=False) and entry.name not in NEVER_IMPORTED:
                directories.append(entry.path)
            elif entry.name.endswith(".py") and entry.is_file() and entry.stat().st_size <= MAX_SOURCE:
                yield entry.path


def has_bytecode(path: str, source: bytes) -> bool:
    """Reports whether the package brings bytecode that is checked by hash, as a build's packages do."""
    try:
        with open(cache_from_source(path), "rb") as bytecode:
            header = bytecode.read(16)
    except OSError:
        return False
    return header == MAGIC_NUMBER + CHECKED_BY_HASH + source_hash(source)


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
            with open(path, "rb") as file:
                source = file.read()
            if has_bytecode(path, source):
                continue
            try:
                code = marshal.dumps(compile(source, path, "exec", dont_inherit=True))
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                continue  # An import of it reports the error.
            index[path] = compiled.stamp(path), append(out, code)
        out.write(compiled.TRAILER.pack(*append(out, marshal.dumps(index))))


if __name__ == "__main__":
    main(*sys.argv[1:])
