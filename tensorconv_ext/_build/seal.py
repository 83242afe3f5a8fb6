"""A checksum at the end of each binary. Loading a damaged one would kill the process."""

from __future__ import annotations

import os
import struct
import zlib
from pathlib import Path

_MARK = b"tensorconv_ext crc32"
_LENGTH = len(_MARK) + 4


def _seal_of(content: bytes) -> bytes:
    return _MARK + struct.pack("<I", zlib.crc32(content))


def add(binary: Path) -> None:
    """The dynamic loader ignores bytes after the last section."""
    with binary.open("r+b") as file:
        file.write(_seal_of(file.read()))
        file.flush()
        os.fsync(file.fileno())


def _is_whole_elf(content: bytes) -> bool:
    """Whether the file reaches to the end of its table of sections, which comes last."""
    if len(content) < 64 or not content.startswith(b"\x7fELF"):
        return False
    start, entry_size, entries = struct.unpack_from("=Q10xHH", content, 40)
    table = content[start : start + entry_size * entries]
    return len(table) == entry_size * entries and any(table[-entry_size:])


def is_intact(binary: Path, *, repackaged: bool = False) -> bool:
    """False for a missing file too. A packager's tools, such as strip, remove the checksum."""
    try:
        content = binary.read_bytes()
    except OSError:
        return False
    if content[-_LENGTH:].startswith(_MARK):
        return content[-_LENGTH:] == _seal_of(content[:-_LENGTH])
    return repackaged and _is_whole_elf(content)
