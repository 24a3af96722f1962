"""The one way this program makes HTTP requests."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import TYPE_CHECKING

import trio

if TYPE_CHECKING:
    from ssl import SSLContext

    from httpx2 import AsyncClient


@cache
def _tls_context() -> "SSLContext":
    """Costly to make, so all clients share one. It follows SSL_CERT_FILE."""
    import httpx2

    return httpx2.create_ssl_context()


@asynccontextmanager
async def open_http_client(timeout_s: float) -> AsyncIterator["AsyncClient"]:
    """A client that follows no redirect and uses no proxy, so data goes only where it is sent."""

    def create() -> "AsyncClient":
        import httpx2

        return httpx2.AsyncClient(
            timeout=timeout_s,
            follow_redirects=False,
            trust_env=False,
            verify=_tls_context(),
        )

    # The import and the certificate store would each stall the loop.
    async with await trio.to_thread.run_sync(create) as client:
        yield client


class NotAccepted(Exception):
    """A POST failed. `status` is None if no answer came, and the cause then tells why."""

    def __init__(self, status: int | None = None, retry_after: str = "") -> None:
        self.status = status
        self.retry_after = retry_after  # the header, as it came


async def post(
    client: "AsyncClient",
    url: str,
    body: bytes,
    headers: dict[str, str],
    timeout_s: float,
    *,
    method: str = "POST",
) -> None:
    """Raises NotAccepted for anything but a 2xx answer."""
    import httpx2

    try:
        with trio.fail_after(timeout_s):
            # Streamed, so that the answer's body, of whatever size, is never read.
            async with client.stream(method, url, content=body, headers=headers) as answer:
                if not answer.is_success:
                    raise NotAccepted(answer.status_code, answer.headers.get("retry-after", ""))
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError, trio.TooSlowError) as error:
        raise NotAccepted from error
