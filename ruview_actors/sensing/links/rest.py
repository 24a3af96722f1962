"""A sensing server's REST routes: finding it, and asking what it knows of its nodes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

import msgspec
import trio
from msgspec import Struct

from ruview_actors.model.readings import Listing
from ruview_actors.network.failures import LinkError, explain, refused
from ruview_actors.network.http import open_http_client
from ruview_actors.network.tcp import is_listening
from ruview_actors.sensing.wire.values import (
    HeadCount,
    Malformed,
    NodeNumber,
    decode,
    privacy_class,
    signal_strength,
    source_label,
)
from ruview_actors.settings.endpoints import Server

if TYPE_CHECKING:
    from httpx2 import AsyncClient

T = TypeVar("T")

TIMEOUT_S = 2.0
MAX_BODY_BYTES = 1 << 20
_NEVER_MS = 999_999


class Status(Struct, frozen=True):
    source: str  # a label from `source_label`
    privacy_class: int | None = None


class _Health(Struct):
    status: str
    source: str
    tick: int


class _Trust(Struct):
    effective_class: str | None = None


class _Status(Struct):
    source: str
    trust: _Trust | None = None


class _Row(Struct):
    node_id: NodeNumber
    status: str
    last_seen_ms: int
    rssi_dbm: float | None = None
    person_count: HeadCount | None = None
    person_count_valid: bool | None = None


class _Rows(Struct):
    nodes: list[_Row]


async def locate(server: Server) -> str:
    """The base URL to use: the one given, or else a usual one. Raises LinkError."""
    if len(server.urls) == 1:
        return server.urls[0]
    # Most attempts find nothing, and should not pay for an HTTP client.
    urls = [
        parts.geturl()
        for parts in map(urlsplit, server.urls)
        if await is_listening(parts.hostname or "", parts.port or 80)
    ]
    if not urls:
        raise LinkError("nothing listens there; start RuView, or set RUVIEW_SENSING_SERVER_URL")
    async with open_http_client(TIMEOUT_S) as client:
        return await find_server(client, urls)


async def find_server(client: "AsyncClient", urls: Sequence[str]) -> str:
    """The first base URL that answers as RuView. Raises LinkError."""
    reasons = []
    for url in urls:
        try:
            await fetch_health(client, url)
        except LinkError as error:
            reasons.append(f"{url}: {error}")
        else:
            return url
    raise LinkError("; ".join(reasons))


async def fetch_health(client: "AsyncClient", url: str) -> Status:
    """Sends no token, as whatever listens there may not be RuView. Raises LinkError."""
    return Status(source_label((await _get(client, f"{url}/health", None, _Health)).source))


async def fetch_status(client: "AsyncClient", url: str, token: str | None) -> Status:
    """Raises LinkError."""
    status = await _get(client, f"{url}/api/v1/status", token, _Status)
    name = status.trust and status.trust.effective_class
    return Status(source_label(status.source), privacy_class(name) if name else None)


async def fetch_nodes(client: "AsyncClient", url: str, token: str | None) -> dict[str, Listing]:
    """By upstream's node id. Raises LinkError."""
    rows = await _get(client, f"{url}/api/v1/nodes", token, _Rows)
    now = trio.current_time()
    listings = {}
    for row in rows.nodes:
        heard = 0 <= row.last_seen_ms < _NEVER_MS
        listings[str(row.node_id)] = Listing(
            polled_at=now,
            active=row.status == "active",
            last_packet_at=now - row.last_seen_ms / 1000 if heard else None,
            rssi=signal_strength(row.rssi_dbm) if heard else None,
            n_persons=None if row.person_count_valid is False else row.person_count,
        )
    return listings


async def _get(client: "AsyncClient", url: str, token: str | None, shape: type[T]) -> T:
    import httpx2

    headers = {"Accept-Encoding": "identity"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    body = bytearray()
    try:
        with trio.fail_after(TIMEOUT_S):
            async with client.stream("GET", url, headers=headers) as response:
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > MAX_BODY_BYTES:
                        raise LinkError("the answer is over 1 MiB")
        if response.status_code != 200:
            raise refused(response.status_code)
        return decode(msgspec.json.Decoder(shape), bytes(body))
    except (trio.TooSlowError, httpx2.TimeoutException):
        raise LinkError("no answer in time") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
        raise explain(error) from None
    except Malformed:
        raise LinkError("what answers there is not RuView") from None
