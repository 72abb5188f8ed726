"""Prints how many cells of a data folder's SQLite files hold a text, as it is or within a zstd frame.

Usage: search_stores.py FOLDER TEXT.
"""

import re
import sqlite3
import sys
from collections.abc import Iterator
from pathlib import Path

import cramjam

ZSTD_MAGIC = re.compile(re.escape(bytes.fromhex("28b52ffd")))


def frame_at(value: bytes, start: int) -> bytes:
    """Other data may follow a frame, so each possible end is tried."""
    for end in range(start + 8, len(value) + 1):
        try:
            return bytes(cramjam.zstd.decompress(value[start:end]))
        except cramjam.DecompressionError:
            continue
    raise ValueError("a zstd frame cannot be read")


def cells(file: Path) -> Iterator[bytes]:
    database = sqlite3.connect(f"file:{file}?mode=ro", uri=True)
    for (table,) in database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
        for row in database.execute(f'SELECT * FROM "{table}"'):
            yield from (cell if isinstance(cell, bytes) else str(cell).encode() for cell in row)


def holds(value: bytes, text: bytes) -> bool:
    return text in value or any(text in frame_at(value, found.start()) for found in ZSTD_MAGIC.finditer(value))


print(sum(holds(cell, sys.argv[2].encode()) for file in Path(sys.argv[1]).glob("*.db") for cell in cells(file)))
