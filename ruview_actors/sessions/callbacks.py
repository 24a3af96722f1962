"""Posts a subscription's events to a URL that the owner has listed."""

import hashlib
import hmac
import logging
import time
from typing import TYPE_CHECKING
from urllib.parse import unquote

import msgspec
import trio

from ruview_actors.model.errors import Code, Refusal
from ruview_actors.network.http import NotAccepted, open_http_client, post
from ruview_actors.sessions.subscription import FRAME_INTERVAL_S, Subscription
from ruview_actors.settings.addresses import web_address
from ruview_actors.settings.config import Callbacks

if TYPE_CHECKING:
    from httpx2 import AsyncClient

logger = logging.getLogger(__name__)

TIMEOUT_S = 5.0
RETRY_DELAYS_S = (1, 2, 4, 8)


def check_callback(url: str, callbacks: Callbacks) -> None:
    try:
        origin, path = web_address(url)
    except ValueError as error:
        raise Refusal(Code.INVALID_PARAMS, f"Bad arguments: callback_url: {error}") from None
    # A receiver may decode or resolve these, and so leave the listed path.
    plain = unquote(path)
    if not (".." in plain or "\\" in plain or "%" in plain):
        for allowed_origin, prefix in map(web_address, callbacks.allowed):
            if origin == allowed_origin and f"{path}/".startswith(f"{prefix.rstrip('/')}/"):
                return
    raise Refusal(
        Code.POLICY_DENIED,
        "callback_url is not under a prefix that the owner listed in config.toml, as "
        "[callbacks] allowed. Leave it out, and read events with ruview_subscription_next.",
    )


async def send_callbacks(url: str, secret: str, subscription: Subscription) -> None:
    """After the last retry a page is skipped, and the next one's `dropped` counts it."""
    cursor = failures = skipped = 0
    async with open_http_client(TIMEOUT_S) as client:
        while True:
            await subscription.wait_for_news(cursor)
            page = subscription.page(cursor)  # afresh for each try, as the policy may change
            page.dropped += skipped
            if not page.events:
                skipped = page.dropped
            elif await _post(client, url, secret, msgspec.json.encode(page)):
                skipped = 0
            elif failures < len(RETRY_DELAYS_S):
                await trio.sleep(RETRY_DELAYS_S[failures])
                failures += 1
                continue
            else:
                logger.warning("a callback of agent %s keeps failing", subscription.terms.who.agent)
                skipped = page.dropped + len(page.events)
            cursor, failures = page.next_cursor, 0
            await trio.sleep(FRAME_INTERVAL_S)


async def _post(client: "AsyncClient", url: str, secret: str, body: bytes) -> bool:
    sent = int(time.time())
    signature = hmac.new(secret.encode(), b"%d.%b" % (sent, body), hashlib.sha256).hexdigest()
    headers = {"Content-Type": "application/json", "RuView-Signature": f"t={sent},v1={signature}"}
    try:
        await post(client, url, body, headers, TIMEOUT_S)
    except NotAccepted:
        return False
    return True
