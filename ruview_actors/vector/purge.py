"""The vectors' part of the `purge` command."""

from contextlib import closing

from ruview_actors.settings.resolved import Settings
from ruview_actors.times import now_ms
from ruview_actors.vector.file import VectorFile
from ruview_actors.vector.notices import Notice, NoticeBoard


def purge_vectors(settings: Settings, *, node_id: str | None, before_ms: int | None) -> int:
    """Remove the poses of one node (None: all) from before a time (None: any). Blocks.

    Returns how many left the vector file. Running servers of this home forget theirs before
    they next answer, and those held only in memory are not counted. Raises StorageError.
    """
    try:
        if settings.vector_file is None or not settings.vector_file.exists():
            return 0
        with closing(VectorFile(settings.vector_file)) as file:
            removed = file.delete(node_id, before_ms)
            file.scrub()
            return removed
    finally:
        NoticeBoard(settings.home).post(Notice(node_id, before_ms, posted_ms=now_ms()))
