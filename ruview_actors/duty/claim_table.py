"""The claims of several machines, and the lease, in PostgreSQL. Everything here blocks.

Both lapse by the database's clock. A beat is one statement, so a frozen process keeps no lock.
"""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import msgspec

from ruview_actors.duty.claims import Deposed, read_claims
from ruview_actors.duty.handover import EXPIRY_S, Claim, DutyState
from ruview_actors.model.database_url import DatabaseUrl
from ruview_actors.settings.home import Home
from ruview_actors.storage.sql import Connection, Schema, open_store

_SCHEMA = Schema(
    "ruview_duty",
    0x52564455,  # "RVDU"
    (
        """
        CREATE UNLOGGED TABLE claims (
            name TEXT PRIMARY KEY, claim TEXT, rules TEXT, until TIMESTAMPTZ);
        CREATE TABLE lease (holder TEXT UNIQUE, until TIMESTAMPTZ);
        INSERT INTO lease VALUES ('', '-infinity')
        """,
    ),
)
_STATEMENT_S = 1.5
_BEAT = f"""
    WITH term AS (SELECT now() + interval '{EXPIRY_S} s' AS until),
    published AS (
        INSERT INTO claims SELECT :name, :claim, :rules, until FROM term ON CONFLICT (name)
        DO UPDATE SET claim = excluded.claim, rules = excluded.rules, until = excluded.until),
    swept AS (
        DELETE FROM claims WHERE name IN (
            SELECT name FROM claims WHERE name != :name AND until < now() FOR UPDATE SKIP LOCKED)),
    granted AS (
        UPDATE lease SET holder = CASE :wants WHEN 1 THEN :name ELSE '' END, until = term.until
        FROM term WHERE holder = :name OR (:wants = 1 AND (holder = '' OR lease.until < now()))
        RETURNING holder)
    SELECT :name IN (SELECT holder FROM granted),
        coalesce(json_object_agg(name, claim::json), '{{}}')::text
    FROM claims WHERE name != :name AND until > now()"""
_decode = msgspec.json.Decoder(dict[str, Claim]).decode


class ClaimTable:
    def __init__(self, url: DatabaseUrl, rules: Callable[[], list[str]]) -> None:
        """`rules` gives the keys of the process's alert rules, for `doctor` to compare."""
        self._url, self._rules = url, rules
        self._database: Connection | None = None
        self._name = ""

    def exchange(self, name: str, claim: Claim) -> tuple[dict[str, Claim], bool]:
        self._name = name
        self._database = self._database or open_store(self._url, _SCHEMA, statement_s=_STATEMENT_S)
        values = {
            "name": name,
            "claim": msgspec.json.encode(claim).decode(),
            "rules": " ".join(self._rules()),
            "wants": claim.state is not DutyState.WAITING,
        }
        ((granted, others),) = self._database.execute(_BEAT, values)
        return _decode(others), granted

    def fence(self, name: str, history: Connection) -> None:
        # As `holder` is a key, this lock holds up a change of it, but no renewal.
        query = "SELECT 1 FROM ruview_duty.lease WHERE holder = ? FOR KEY SHARE"
        if not history.execute(query, (name,)):
            raise Deposed

    def withdraw(self) -> None:
        database, self._database = self._database, None
        if database:
            with closing(database):
                database.execute(
                    "WITH gone AS (DELETE FROM claims WHERE name = ?1) "
                    "UPDATE lease SET holder = '' WHERE holder = ?1",
                    (self._name,),
                )


class Replica(NamedTuple):
    is_on_duty: bool
    rules: frozenset[str]


def read_replicas(url: DatabaseUrl) -> list[Replica]:
    """The running processes of a home, on whatever machine. Raises StorageError."""
    query = "SELECT name = holder, rules FROM claims, lease WHERE claims.until > now()"
    with closing(open_store(url, _SCHEMA)) as database:
        return [Replica(held, frozenset(rules.split())) for held, rules in database.execute(query)]


def is_running(home: Home) -> bool:
    return any(read_replicas(home.data_url) if home.data_url else read_claims(home.data_dir))
