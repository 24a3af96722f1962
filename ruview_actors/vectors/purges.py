"""Purging poses: from the file, and from running servers, which follow a log of purges."""

import logging
import os
from contextlib import closing
from functools import partial
from typing import Literal

import msgspec

from ruview_actors.model.times import now_ms
from ruview_actors.settings.home import Home
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.reserve import with_room
from ruview_actors.storage.sql import StorageError, is_absent
from ruview_actors.vectors.entry import PoseEntry
from ruview_actors.vectors.file import VectorFile

logger = logging.getLogger(__name__)


class Purge(msgspec.Struct, frozen=True):
    node_id: str | None
    before_ms: int | None
    posted_ms: int
    version: Literal[1] = 1

    def covers(self, entry: PoseEntry) -> bool:
        return self.node_id in (None, entry.node_id) and (
            self.before_ms is None or entry.timestamp_ms < self.before_ms
        )


class PurgeLog:
    """Readers keep an offset, and start at the end: older purges were not meant for them.

    A home in PostgreSQL has none: there, each purge voids all that servers have read.
    """

    def __init__(self, home: Home) -> None:
        self._path = home.data_dir / "vector-purges.jsonl"

    def post(self, purge: Purge) -> None:
        try:
            with open(self._path, "ab", opener=partial(os.open, mode=0o600)) as log:
                # The line break comes first too, in case a full disk cut the last line short.
                log.write(b"\n" + msgspec.json.encode(purge) + b"\n")
        except FileNotFoundError:
            pass  # there is no such home, so no server runs in it
        except OSError as error:
            raise StorageError(f"cannot write {self._path}: {error.strerror}") from error

    def end(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0

    def read(self, offset: int) -> tuple[list[Purge], int]:
        """The purges after `offset`, and the offset to continue from."""
        if (end := self.end()) in (0, offset):
            return [], end
        content = self._path.read_bytes()
        purges = []
        # A log that shrank was deleted and begun anew.
        for line in filter(None, content[offset if end > offset else 0 :].splitlines()):
            try:
                purges.append(msgspec.json.decode(line, type=Purge))
            except ValueError:
                logger.error("%s has a line that this release cannot read", self._path)
        return purges, len(content)


def purge_vectors(settings: Settings, *, node_id: str | None, before_ms: int | None) -> int:
    """Remove the poses of one node (None: all) from before a time (None: any). Blocks.

    Returns how many left the vector file. Running servers of this home forget theirs before
    they next answer, and those held only in memory are not counted. Raises StorageError.
    """
    url, path, home = settings.home.data_url, settings.vector_file, settings.home
    try:
        if (place := url or path) is None or is_absent(place):
            return 0
        directory = path.parent if path else home.data_dir
        with closing(with_room(directory, partial(VectorFile, place))) as file:
            removed = with_room(directory, partial(file.delete, node_id, before_ms))
            with_room(directory, file.scrub)
            return removed
    finally:
        if not url:
            purge = Purge(node_id, before_ms, posted_ms=now_ms())
            with_room(home.data_dir, partial(PurgeLog(home).post, purge))
