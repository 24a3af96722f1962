"""Links that acknowledge one incident. Each is signed, so making one needs no working disk."""

import base64
import contextlib
import hmac
import secrets
import time
from typing import NamedTuple

from ruview_actors.history.store import Store
from ruview_actors.history.writer import HistoryWriter
from ruview_actors.storage.database import Unavailable

PATH = "/acknowledge"
LIFETIME_S = 86_400
_KEY = "link key"


class Ticket(NamedTuple):
    event_id: str
    route_key: str


def home_key(store: Store) -> str:
    """Made at its first use, and shared by every process of the home."""
    if (key := store.deliveries.recall(_KEY)) is None:
        store.deliveries.remember(_KEY, secrets.token_hex(32), replace=False)
        return home_key(store)
    return key


def link(public_url: str, key: str, ticket: Ticket) -> str:
    claim = f"{ticket.event_id}.{ticket.route_key}.{int(time.time()) + LIFETIME_S}"
    return f"{public_url.rstrip('/')}{PATH}?t={claim}.{_signature(key, claim)}"


class AcknowledgeLinks:
    def __init__(self, writer: HistoryWriter) -> None:
        self._writer = writer
        self._home_key: str | None = None
        self._own_key = secrets.token_hex(32)  # while the file cannot be read

    async def load(self) -> None:
        writer = self._writer
        if writer.settings.config.http.public_url and not (self._home_key or writer.problem):
            with contextlib.suppress(Unavailable):
                self._home_key = await writer.database.use(home_key)

    def make(self, ticket: Ticket) -> str | None:
        public_url = self._writer.settings.config.http.public_url
        return link(public_url, self._home_key or self._own_key, ticket) if public_url else None

    async def check(self, secret: str) -> Ticket | None:
        """None for one that is forged or has expired."""
        await self.load()
        claim, _, signature = secret.rpartition(".")
        keys = filter(None, (self._home_key, self._own_key))
        if not any(
            hmac.compare_digest(signature.encode(), _signature(k, claim).encode()) for k in keys
        ):
            return None
        event_id, route_key, expires = claim.split(".")
        is_current = 0 < int(expires) - time.time() <= 2 * LIFETIME_S
        return Ticket(event_id, route_key) if is_current else None


def _signature(key: str, claim: str) -> str:
    """In letters and digits, so that no messenger cuts it short or takes it for markup."""
    digest = hmac.digest(key.encode(), claim.encode(), "sha256")
    return base64.b32encode(digest[:20]).decode().lower()
