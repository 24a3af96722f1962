"""Ids for BFLD sources, which call themselves anything and often by their MAC."""

import hmac
import logging
import os
import re
import secrets
import tempfile
from contextlib import closing, suppress
from functools import partial

from ruview_actors.model.database_url import DatabaseUrl
from ruview_actors.model.nodes import PSEUDONYM_PREFIX
from ruview_actors.sensing.wire.bfld import looks_like_mac
from ruview_actors.settings.home import Home
from ruview_actors.storage.sql import Schema, StorageError, open_store
from ruview_actors.storage.worker import Crowded, Hung, Worker

logger = logging.getLogger(__name__)

_DEADLINE_S = 2.0  # the broker's other messages, falls too, wait behind the key
KEY_NAME = "pseudonym.v1.key"
_KEYS = Schema(
    "ruview_keys", int.from_bytes(b"RVKY"), ["CREATE TABLE keys (name TEXT PRIMARY KEY, key BLOB)"]
)


def shared_key(url: DatabaseUrl, offered: bytes | None, *, replace: bool = False) -> bytes | None:
    """The key of all replicas, which is the first that was offered. Blocks."""
    with closing(open_store(url, _KEYS)) as database:
        if offered:
            then = "UPDATE SET key = excluded.key" if replace else "NOTHING"
            query = f"INSERT INTO keys VALUES (?, ?) ON CONFLICT (name) DO {then}"
            database.execute(query, (KEY_NAME, offered))
        return dict(database.execute("SELECT name, key FROM keys")).get(KEY_NAME)


class Pseudonyms:
    """Keyed, because a bare hash of a MAC is reversed by trying them all."""

    def __init__(self, home: Home) -> None:
        self._file, self._url = home.data_dir / KEY_NAME, home.data_url
        self._key: bytes | None = None
        self._worker = Worker(_DEADLINE_S)

    async def id_of(self, name: str) -> str:
        plain = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}", name)
        if plain and not looks_like_mac(name) and not name.startswith("sim-"):
            return name
        if self._key is None:
            key = await self._lasting_key()
            self._key = self._key or key
        digest = hmac.digest(self._key, name.lower().encode(), "sha256")
        return PSEUDONYM_PREFIX + digest[:4].hex()

    async def _lasting_key(self) -> bytes:
        key = secrets.token_bytes(32)
        try:
            key = await self._worker.run(partial(self._load_key, key))
            if self._url:
                shared = await self._worker.run(partial(shared_key, self._url, key))
                key = shared or key
                # The copy serves when the database is out of reach at the next start.
                await self._worker.run(partial(self._copy_key, key))
        except (Crowded, Hung, OSError, StorageError) as error:
            cause = str(error) or "no answer"
            logger.warning("%s: %s; BFLD ids may change on restart", self._file, cause)
        return key

    def _copy_key(self, key: bytes) -> None:
        if self._file.read_bytes() != key:
            self._file.unlink()
            self._load_key(key)

    def _load_key(self, new_key: bytes) -> bytes:
        if not self._file.exists():
            # A link appears whole, and only for the first of several processes.
            with tempfile.NamedTemporaryFile(dir=self._file.parent, buffering=0) as draft:
                draft.write(new_key)
                os.fsync(draft.fileno())
                with suppress(FileExistsError):
                    os.link(draft.name, self._file)
        return self._file.read_bytes()
