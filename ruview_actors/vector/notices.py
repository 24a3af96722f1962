"""How `purge` tells a home's running servers what to forget: it appends a line to a file."""

import logging
import os
from functools import partial
from typing import Literal

import msgspec

from ruview_actors.settings.home import Home
from ruview_actors.storage import StorageError
from ruview_actors.vector.entry import Entry

logger = logging.getLogger(__name__)


class Notice(msgspec.Struct, frozen=True):
    node_id: str | None
    before_ms: int | None
    posted_ms: int
    version: Literal[1] = 1

    def covers(self, entry: Entry) -> bool:
        return self.node_id in (None, entry.node_id) and (
            self.before_ms is None or entry.timestamp_ms < self.before_ms
        )


class NoticeBoard:
    """Readers keep an offset, and start at the end: older notices were not meant for them."""

    def __init__(self, home: Home) -> None:
        self._path = home.data_dir / "vector-purges.jsonl"

    def post(self, notice: Notice) -> None:
        try:
            with open(self._path, "ab", opener=partial(os.open, mode=0o600)) as board:
                # The line break comes first too, in case a full disk cut the last line short.
                board.write(b"\n" + msgspec.json.encode(notice) + b"\n")
        except FileNotFoundError:
            pass  # there is no such home, so no server runs in it
        except OSError as error:
            raise StorageError(f"cannot write {self._path}: {error.strerror}") from error

    def end(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0

    def read(self, offset: int) -> tuple[list[Notice], int]:
        """The notices after `offset`, and the offset to continue from."""
        if (end := self.end()) in (0, offset):
            return [], end
        content = self._path.read_bytes()
        notices = []
        # A board that shrank was deleted and begun anew.
        for line in filter(None, content[offset if end > offset else 0 :].splitlines()):
            try:
                notices.append(msgspec.json.decode(line, type=Notice))
            except ValueError:
                logger.error("%s has a line that this release cannot read", self._path)
        return notices, len(content)
