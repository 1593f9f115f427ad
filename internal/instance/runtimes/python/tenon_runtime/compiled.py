"""Imports a package's modules from the bytecode that compile.py has made of them.

The bytecode is one file: the modules' code objects, an index of them, and a trailer that locates the index.
A module that is not in it, or whose part is damaged or outdated, is imported as usual.
"""

from __future__ import annotations

import marshal
import os
import sys
from binascii import crc32
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from struct import Struct
from types import CodeType

FILE_NAME = f"{sys.implementation.cache_tag}-{MAGIC_NUMBER.hex()}.bytecode"
# Where a part of the file is: its offset, its length, and its checksum.
Part = tuple[int, int, int]
# What tells one version of a source file from another: its size, and the time of its last change.
Stamp = tuple[int, int]
Index = dict[str, tuple[Stamp, Part]]
TRAILER = Struct("<QQI")


def stamp(source: str) -> Stamp:
    status = os.stat(source)
    return status.st_size, status.st_mtime_ns


def use(directory: str | None) -> None:
    """Makes every later import look in the directory's bytecode first."""
    if not directory or sys.flags.optimize:
        return
    file = os.path.join(directory, FILE_NAME)
    try:
        with open(file, "rb") as bytecode:
            bytecode.seek(-TRAILER.size, os.SEEK_END)
            index: Index = marshal.loads(_read(file, TRAILER.unpack(bytecode.read())))
    except (OSError, ValueError):
        return
    usual = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        # A subclass may change the source before it compiles it.
        code = _find(file, index, loader.path) if type(loader) is SourceFileLoader else None
        return code or usual(loader, fullname)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


def _find(file: str, index: Index, source: str) -> CodeType | None:
    try:
        compiled_from, part = index[source]
        return marshal.loads(_read(file, part)) if stamp(source) == compiled_from else None
    except (KeyError, OSError, ValueError):
        return None


def _read(file: str, part: Part) -> bytes:
    """Opens the file anew each time, since a function may close descriptors that are not its own."""
    offset, length, checksum = part
    descriptor = os.open(file, os.O_RDONLY)
    try:
        inside = offset + length <= os.fstat(descriptor).st_size
        data = os.pread(descriptor, length, offset) if inside else b""
    finally:
        os.close(descriptor)
    if not data or crc32(data) != checksum:
        raise ValueError("the bytecode is damaged")
    return data
