"""Ids for BFLD sources, which call themselves anything and often by their MAC."""

import hmac
import logging
import os
import re
import secrets
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from ruview_actors.sensing.wire.bfld import looks_like_mac
from ruview_actors.storage.worker import Crowded, Hung, Worker

logger = logging.getLogger(__name__)

_DEADLINE_S = 2.0  # the broker's other messages, falls too, wait behind the key


class Pseudonyms:
    """Keyed, because a bare hash of a MAC is reversed by trying them all."""

    def __init__(self, directory: Path) -> None:
        self._file = directory / "pseudonym.v1.key"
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
        return f"bfld-{digest[:4].hex()}"

    async def _lasting_key(self) -> bytes:
        key = secrets.token_bytes(32)
        try:
            return await self._worker.run(partial(self._load_key, key))
        except (Crowded, Hung, OSError) as error:
            cause = str(error) or "the disk does not answer"
            logger.warning("%s: %s; BFLD ids may change on restart", self._file, cause)
            return key

    def _load_key(self, new_key: bytes) -> bytes:
        if not self._file.exists():
            # A link appears whole, and only for the first of several processes.
            with tempfile.NamedTemporaryFile(dir=self._file.parent, buffering=0) as draft:
                draft.write(new_key)
                os.fsync(draft.fileno())
                with suppress(FileExistsError):
                    os.link(draft.name, self._file)
        return self._file.read_bytes()
