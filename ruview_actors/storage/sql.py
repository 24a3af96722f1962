"""A versioned store, in an SQLite file or in PostgreSQL. Everything here blocks.

Queries and migrations are written once, as `dialect` describes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any, NamedTuple

from ruview_actors.model.database_url import Place

STATEMENT_S = 5.0  # a wait for the write lock included
NO_CONNECTION = "no connection to it"
REWRITE_S = 600.0  # for what goes through a whole store
PAGE_ROWS = 2000

Values = Sequence[object] | Mapping[str, object]


class StorageError(Exception):
    """The store is damaged, foreign, newer or out of reach. It was left as it is."""


class ServerError(StorageError):
    """Its text is for the owner. `reason` names no host or user, and is safe for any caller."""

    def __init__(self, text: str, reason: str) -> None:
        super().__init__(text)
        self.reason = reason


class Unconfirmed(ServerError):
    """The connection was lost during a commit, which may have taken effect."""


class Schema(NamedTuple):
    name: str  # in PostgreSQL, of the schema that holds its tables and of the channel it notifies
    application_id: int
    migrations: Sequence[str]  # number n is the script that takes format n to n + 1

    def check(self, version: int) -> None:
        if version > len(self.migrations):
            raise StorageError(
                f"its format {version} is newer than this release; upgrade ruview-actors"
            )


class Rows(list[Any]):
    rowcount = 0  # how many were written

    def fetchone(self) -> Any:
        return self[0] if self else None


class Connection(ABC):
    """Outside a transaction, each statement is one. It may move between threads."""

    @abstractmethod
    def execute(self, query: str, values: Values = ()) -> Rows: ...

    @abstractmethod
    def executemany(self, query: str, rows: Iterable[Values]) -> int:
        """Returns how many rows were written."""

    @abstractmethod
    def pages(self, query: str) -> Iterator[list[Any]]:
        """An answer of any length. Needs a snapshot."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Take the store's write lock at once, so that what is read inside stays true."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """Read one moment of the store, while others write."""

    @abstractmethod
    def version(self) -> tuple[int, int]:
        """Differs after any write, by this connection or another."""

    @abstractmethod
    def tables(self) -> list[str]: ...

    @abstractmethod
    def last_serial(self) -> int:
        """The highest key that the store's one AUTOINCREMENT table has ever held."""

    @abstractmethod
    def note_serial(self, serial: int) -> None:
        """Must follow an insert into that table, in the same transaction."""

    @abstractmethod
    def scrub(self) -> bool:
        """Leave no copy of erased rows. False if another program's reading keeps one."""

    @abstractmethod
    def close(self) -> None: ...

    # The rest is the upkeep of a file, which a server does for itself.

    def used_bytes(self) -> int | None:
        return None

    def is_sound(self, check_cancelled: Callable[[], None] | None) -> bool:
        """From now on, a long statement ends when `check_cancelled` raises."""
        return True

    def shrink(self) -> None:  # noqa: B027
        """Give back the space of erased rows."""

    def checkpoint(self) -> None:  # noqa: B027
        """Make the space of the log free again."""


def is_absent(place: Place) -> bool:
    return isinstance(place, Path) and not place.exists()


def open_store(place: Place, schema: Schema, *, statement_s: float = STATEMENT_S) -> Connection:
    """Creates or upgrades it, also while others do. Raises StorageError."""
    if isinstance(place, Path):
        from ruview_actors.storage.sqlite import SqliteConnection

        return SqliteConnection(place, schema)
    from ruview_actors.storage.postgres import PostgresConnection

    return PostgresConnection(place, schema, statement_s)


def copy_store(schema: Schema, source: Place, target: Place) -> None:
    """One moment of `source` replaces all that `target` holds, whole or not at all."""
    with (
        closing(open_store(source, schema, statement_s=60)) as reading,
        closing(open_store(target, schema, statement_s=60)) as writing,
        reading.snapshot(),
        writing.transaction(),
    ):
        for table in sorted(writing.tables()):  # `totals` after the `poses` whose triggers it has
            writing.execute(f"DELETE FROM {table}")
            for page in reading.pages(f"SELECT * FROM {table}"):
                marks = ", ".join("?" * len(page[0]))
                writing.executemany(f"INSERT INTO {table} VALUES ({marks})", page)
        if "AUTOINCREMENT" in "".join(schema.migrations):
            writing.note_serial(reading.last_serial())
