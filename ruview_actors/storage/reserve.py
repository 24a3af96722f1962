"""Space that is set aside, so that what keeps people safe can be written on a full disk.

Everything here blocks.
"""

import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ruview_actors.storage.sql import StorageError

T = TypeVar("T")

RESERVE_NAME = "reserve"
RESERVE_BYTES = 4 << 20
# Given up in pieces, since whatever filled the disk will take what is left over.
_PIECE_BYTES = 128 << 10


def set_aside(directory: Path) -> None:
    """Make the reserve whole, or on a small disk a quarter of what is free."""
    with suppress(OSError):
        path = directory / RESERVE_NAME
        size = path.stat().st_size if path.exists() else 0
        missing = min(RESERVE_BYTES, (shutil.disk_usage(directory).free + size) // 4) - size
        if missing >= _PIECE_BYTES:
            path.touch(mode=0o600)
            with path.open("ab") as file:
                for _ in range(missing // _PIECE_BYTES):
                    file.write(os.urandom(_PIECE_BYTES))  # zeros may be compressed away


def with_room(directory: Path, action: Callable[[], T]) -> T:
    """Repeat `action` while it fails on a full disk, with more of the reserve each time."""
    piece = _PIECE_BYTES
    while True:
        try:
            return action()
        except (OSError, sqlite3.OperationalError, StorageError):
            if not _give_up(directory, piece):
                raise
        piece *= 2


def _give_up(directory: Path, piece: int) -> bool:
    with suppress(OSError):
        path = directory / RESERVE_NAME
        # A failed write gives back what it took, so a full disk may show a little room.
        if (size := path.stat().st_size) and shutil.disk_usage(directory).free < 2 * piece:
            os.truncate(path, max(0, size - piece))
            return True
    return False
