"""The one way this program makes HTTP requests."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import trio

if TYPE_CHECKING:
    from httpx2 import AsyncClient


@asynccontextmanager
async def open_http_client(timeout_s: float) -> AsyncIterator["AsyncClient"]:
    """A client that follows no redirect and uses no proxy, so data goes only where it is sent."""

    def create() -> "AsyncClient":
        import httpx2

        return httpx2.AsyncClient(
            timeout=timeout_s,
            follow_redirects=False,
            trust_env=False,
            verify=httpx2.create_ssl_context(),  # which does follow SSL_CERT_FILE
        )

    # The import and the certificate store would each stall the loop.
    async with await trio.to_thread.run_sync(create) as client:
        yield client
