"""Ids for BFLD sources, which call themselves anything and often by their MAC."""

import hmac
import logging
import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import trio

from ruview_actors.sensing.wire.bfld import looks_like_mac

logger = logging.getLogger(__name__)


class Pseudonyms:
    """Keyed, because a bare hash of a MAC is reversed by trying them all."""

    def __init__(self, directory: Path) -> None:
        self._file = directory / "pseudonym.v1.key"
        self._key: bytes | None = None

    async def id_of(self, name: str) -> str:
        plain = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}", name)
        if plain and not looks_like_mac(name) and not name.startswith("sim-"):
            return name
        if self._key is None:
            key = await trio.to_thread.run_sync(self._load_key)
            self._key = self._key or key
        digest = hmac.digest(self._key, name.lower().encode(), "sha256")
        return f"bfld-{digest[:4].hex()}"

    def _load_key(self) -> bytes:
        key = secrets.token_bytes(32)
        try:
            if not self._file.exists():
                # A link appears whole, and only for the first of several processes.
                with tempfile.NamedTemporaryFile(dir=self._file.parent, buffering=0) as draft:
                    draft.write(key)
                    os.fsync(draft.fileno())
                    with suppress(FileExistsError):
                        os.link(draft.name, self._file)
            return self._file.read_bytes()
        except OSError as error:
            logger.warning("%s: %s; BFLD ids will change on restart", self._file, error.strerror)
            return key
