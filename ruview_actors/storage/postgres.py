"""A store as a schema of a PostgreSQL database, which behaves as its SQLite file would."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import psycopg

from ruview_actors.model.database_url import DatabaseUrl
from ruview_actors.storage.dialect import for_postgres
from ruview_actors.storage.sql import (
    NO_CONNECTION,
    PAGE_ROWS,
    REWRITE_S,
    STATEMENT_S,
    Connection,
    Rows,
    Schema,
    ServerError,
    StorageError,
    Unconfirmed,
    Values,
)

_FROZEN_S = 2  # after which the server ends the transaction of a client that has gone quiet
_ROWS_AT_ONCE = 500
_DEFAULTS = {
    "application_name": "ruview-actors",
    "connect_timeout": "2",
    "keepalives_idle": "5",
    "keepalives_interval": "1",
    "keepalives_count": "3",
    "tcp_user_timeout": "3000",
    "target_session_attrs": "read-write",
}
_SESSION = f"""
    SET default_transaction_isolation = 'read committed'; SET jit = off;
    SET idle_in_transaction_session_timeout = '{_FROZEN_S}s'; SET tcp_user_timeout = '10s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 2"""


class Link(psycopg.Connection[Any]):
    """Gives up on a server that is frozen, or silently cut off."""

    statement_s = STATEMENT_S

    def allow(self, statement_s: float) -> None:
        self.execute(f"SET statement_timeout = {int(statement_s * 1000)}")
        self.statement_s = statement_s

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.statement_s + 1)
        except psycopg.errors._WaitTimeout:
            self.close()
            raise psycopg.OperationalError("it does not answer") from None


@contextmanager
def reporting(url: DatabaseUrl) -> Iterator[None]:
    """Turns psycopg's errors, which may quote a statement's values, into ServerError."""
    try:
        yield
    except psycopg.Error as error:
        said = error.diag.message_primary
        text = said or str(error).partition("\n")[0]
        raise ServerError(f"cannot use {url}: {text}", said or NO_CONNECTION) from None


def connect(url: DatabaseUrl, statement_s: float = STATEMENT_S) -> Link:
    """In autocommit mode. Raises ServerError.

    Values are bound here, so that a statement is one message. The server times no wait between
    the parts of one, during which a frozen client would keep the write lock.
    """
    options: dict[str, Any] = _DEFAULTS | dict(url.options) | {"client_encoding": "utf8"}
    with reporting(url):
        link = Link.connect(
            str(url), autocommit=True, cursor_factory=psycopg.ClientCursor, **options
        )
        try:
            link.execute(_SESSION)
            link.allow(statement_s)
        except BaseException:
            link.close()
            raise
    return link


class PostgresConnection(Connection):
    """Connects again by itself between transactions. Each write notifies the schema's channel."""

    def __init__(self, url: DatabaseUrl, schema: Schema, statement_s: float) -> None:
        self._url, self._schema, self._statement_s = url, schema, statement_s
        self._lock = f"SELECT pg_advisory_xact_lock({schema.application_id})"
        self._announce = f"UPDATE format SET writes = writes + 1; NOTIFY {schema.name}"
        self._is_inside = self._has_written = False
        self._open()

    def close(self) -> None:
        self._link.close()

    def execute(self, query: str, values: Values = ()) -> Rows:
        if query.lstrip().startswith(("SELECT", "WITH")):
            return self._send(self._bound(query, values))
        return self._write(self._bound(query, values))

    def executemany(self, query: str, rows: Iterable[Values]) -> int:
        statements, count = (self._bound(query, values) for values in rows), 0
        while script := ";".join(islice(statements, _ROWS_AT_ONCE)):
            count += self._write(script).rowcount
        return count

    def pages(self, query: str) -> Iterator[list[Any]]:
        self._send(f"DECLARE pages CURSOR FOR {self._bound(query, ())}")
        while page := self._send(f"FETCH {PAGE_ROWS} FROM pages"):
            yield page
        self._send("CLOSE pages")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._begun(f"BEGIN; {self._lock}"):
            yield
            try:
                self._send(f"{self._announce}; COMMIT" if self._has_written else "COMMIT")
            except ServerError as error:
                if self._link.closed:
                    raise Unconfirmed(str(error), error.reason) from None
                raise

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self._begun(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
            "SET LOCAL idle_in_transaction_session_timeout = '60s'"
        ):
            yield

    def version(self) -> tuple[int, int]:
        # A server that was put back to an earlier state counts the same writes again.
        return self._send("SELECT writes FROM format")[0][0], self._link.info.backend_pid

    def tables(self) -> list[str]:
        query = "SELECT tablename FROM pg_tables WHERE schemaname = ? AND tablename != 'format'"
        return [name for (name,) in self.execute(query, (self._schema.name,))]

    def last_serial(self) -> int:
        return int(self._send("SELECT serial FROM format")[0][0])

    def note_serial(self, serial: int) -> None:
        self.execute("UPDATE format SET serial = ?1 WHERE serial < ?1", (serial,))

    def scrub(self) -> bool:
        # A rewrite keeps whatever an older transaction, or a standby's, could still ask for.
        ((now,),) = self._send("SELECT xid(pg_current_xact_id())::text")
        older = """
            SELECT 1 FROM pg_stat_activity WHERE pid != pg_backend_pid()
                AND (age(backend_xid) > age(?1::xid) OR age(backend_xmin) > age(?1::xid)
                    AND (datname = current_database() OR datname IS NULL))
            UNION SELECT 1 FROM pg_replication_slots WHERE age(xmin) > age(?1::xid)"""
        give_up_at = time.monotonic() + self._statement_s
        while (is_read := self.execute(older, (now,))) and time.monotonic() < give_up_at:
            time.sleep(0.05)
        self._send("SET lock_timeout = '1s'")  # all who write queue behind this wait
        with self._patiently():
            self._send(f"VACUUM FULL {', '.join(self.tables())}")
        self._send("RESET lock_timeout")
        return not is_read

    def _open(self) -> None:
        self._link = connect(self._url, self._statement_s)
        try:
            self._send(f"SET search_path = {self._schema.name}")
            if self._format() < len(self._schema.migrations):
                with self._patiently(), self.transaction():
                    self._migrate()
        except BaseException as error:
            self.close()
            if type(error) is StorageError:
                raise ServerError(f"cannot use {self._url}: {error}", str(error)) from None
            raise

    def _format(self) -> int:
        query = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'format'"
        if not self.execute(query, (self._schema.name,)):
            return 0
        ((version,),) = self._send("SELECT version FROM format")
        self._schema.check(version)
        return int(version)

    def _migrate(self) -> None:
        name, _, migrations = self._schema
        if not (version := self._format()):
            self._send(
                f"CREATE SCHEMA IF NOT EXISTS {name};"
                "CREATE TABLE format (version BIGINT, writes BIGINT, serial BIGINT);"
                "INSERT INTO format VALUES (0, 0, 0)"
            )
        for script in migrations[version:]:
            self.execute(script)
        self.execute("UPDATE format SET version = ?", (len(migrations),))
        # The planner's statistics are samples of the rows, and would outlive a purge.
        columns = self.execute(
            "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = ?",
            (name,),
        )
        self._send(";".join(f'ALTER TABLE {t} ALTER "{c}" SET STATISTICS 0' for t, c in columns))

    @contextmanager
    def _patiently(self) -> Iterator[None]:
        with reporting(self._url):
            self._link.allow(REWRITE_S)
            try:
                yield
            finally:
                if not self._link.closed:
                    self._link.allow(self._statement_s)

    @contextmanager
    def _begun(self, begin: str) -> Iterator[None]:
        try:
            self._send(begin)
            self._is_inside, self._has_written = True, False
            yield
        finally:
            self._is_inside = False
            with suppress(psycopg.Error):
                self._link.rollback()  # sends nothing after a commit

    def _write(self, statement: str) -> Rows:
        if not self._is_inside:
            return self._send(f"{self._lock}; {statement}; {self._announce}", slice(1, -2))
        rows = self._send(statement)
        self._has_written |= rows.rowcount > 0
        return rows

    def _bound(self, query: str, values: Values) -> str:
        text = for_postgres(query)
        if "%(1)s" in text:
            values = {str(number): value for number, value in enumerate(values, start=1)}
        plain: Any = (
            {name: _plain(value) for name, value in values.items()}
            if isinstance(values, Mapping)
            else [_plain(value) for value in values]
        )
        if self._link.closed and not self._is_inside:
            self._open()
        with reporting(self._url):
            return psycopg.ClientCursor(self._link).mogrify(text, plain)

    def _send(self, script: str, own: slice = slice(None)) -> Rows:
        """The rows, and the count of those written, of the statements in `own`."""
        if not self._is_inside and self._has_hung_up():
            self.close()
            self._open()
        with reporting(self._url), self._link.execute(script) as cursor:
            results = [
                (c.fetchall() if c.description else [], c.rowcount) for c in cursor.results()
            ]
        rows = Rows(row for found, _ in results[own] for row in found)
        rows.rowcount = sum(max(0, count) for _, count in results[own])
        return rows

    def _has_hung_up(self) -> bool:
        try:
            for _ in ("its farewell", "the end of the stream"):
                self._link.pgconn.consume_input()
        except psycopg.Error:
            return True
        return False


def _plain(value: object) -> object:
    """Flags are numbers, members of enums are their values, and text holds no NUL."""
    if isinstance(value, str):
        return value.replace("\0", "\ufffd")
    return int(value) if isinstance(value, int) else value
