"""Client ID Metadata Documents. A stranger names the URL, so only public addresses are reached."""

import re
import socket
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from ipaddress import IPv6Address, ip_address, ip_network

import msgspec
import trio

from ruview_actors.network.http import open_http_client
from ruview_actors.server.oauth.clients import Metadata, OAuthClient

MAX_BYTES = 10_240
TIMEOUT_S = 5
KEPT_S = 3600
MAX_KEPT = 256
MAX_FETCHES = 32
# A name, not an address; port 443; a path; and no user, fragment or dot segment.
_URL = re.compile(
    r"https://((?:[a-z0-9-]{1,63}\.)+[a-z][a-z0-9-]{0,62})(?:/(?!\.\.?(?:/|$))[\w.~%=?&:@+-]*)+",
    re.ASCII,
)
_GLOBAL_UNICAST = ip_network("2000::/3")  # leaves out mapped and NAT64 forms of IPv4 addresses

Resolve = Callable[[str], Awaitable[Sequence[str]]]
Get = Callable[[str, str], Awaitable[bytes]]  # a URL, and the address to take it from


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address) and (address not in _GLOBAL_UNICAST or address.sixtofour):
        return False
    return address.is_global and not address.is_multicast


async def look_up(threads: trio.CapacityLimiter, host: str) -> Sequence[str]:
    """In threads of its own, so that slow names cannot take up those of the databases."""
    ask = partial(socket.getaddrinfo, host, 443, type=socket.SOCK_STREAM)
    found = await trio.to_thread.run_sync(ask, limiter=threads, abandon_on_cancel=True)
    return [str(entry[4][0]) for entry in found]


async def get_from(url: str, address: str) -> bytes:
    """The name is not looked up again, so it cannot change its answer. Raises ValueError."""
    import httpx2

    try:
        named = httpx2.URL(url)
        async with (
            open_http_client(TIMEOUT_S) as client,
            client.stream(
                "GET",
                named.copy_with(host=address),
                headers={"Host": named.netloc.decode(), "Accept-Encoding": "identity"},
                extensions={"sni_hostname": named.host},
            ) as answer,
        ):
            if answer.status_code != 200:
                raise ValueError(f"its server answered {answer.status_code}")
            body = b""
            async for chunk in answer.aiter_raw():
                if len(body := body + chunk) > MAX_BYTES:
                    break
    except (httpx2.HTTPError, httpx2.InvalidURL):
        raise ValueError("its server could not be reached") from None
    if len(body) > MAX_BYTES:
        raise ValueError("it is over the limit of 10 KiB")
    return body


class Documents:
    def __init__(self, resolve: Resolve | None = None, get: Get = get_from) -> None:
        self._resolve = resolve or partial(look_up, trio.CapacityLimiter(MAX_FETCHES))
        self._get = get
        self._fetching = 0
        self._kept: dict[str, tuple[float, OAuthClient]] = {}

    def kept(self, url: str) -> OAuthClient | None:
        until, client = self._kept.get(url, (0, None))
        return client if trio.current_time() < until else None

    async def fetch(self, url: str) -> OAuthClient:
        """Raises ValueError, whose text tells nothing of this network."""
        if not (match := _URL.fullmatch(url)) or url == f"https://{match[1]}/":
            raise ValueError("its address must be https, with a public name and a path")
        if self._fetching >= MAX_FETCHES:
            raise ValueError("too many are being fetched; try again")
        self._fetching += 1
        try:
            with trio.fail_after(TIMEOUT_S):
                body = await self._get(url, await self._address_of(match[1]))
            metadata = msgspec.json.decode(body, type=Metadata)
        except (trio.TooSlowError, OSError, RecursionError):
            raise ValueError("it could not be fetched") from None
        finally:
            self._fetching -= 1
        if metadata.client_id != url or not metadata.client_name:
            raise ValueError("it must repeat its own address as client_id, and give a client_name")
        if len(self._kept) >= MAX_KEPT:
            del self._kept[next(iter(self._kept))]
        client = OAuthClient.described(url, metadata)
        self._kept[url] = trio.current_time() + KEPT_S, client
        return client

    async def _address_of(self, host: str) -> str:
        addresses = await self._resolve(host)
        if not addresses or not all(map(is_public, addresses)):
            raise OSError("not public")  # in the same words as a name that does not exist
        return addresses[0]
