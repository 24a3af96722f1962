"""Who a request is from, while OAuth is on."""

import hashlib
import time
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

from ruview_actors.access.policy import Policy
from ruview_actors.access.rules import Rules
from ruview_actors.model.errors import SetupError
from ruview_actors.server.http.admission import authenticate, bearer_token, unauthorized
from ruview_actors.server.http.connection import Connection, Later
from ruview_actors.server.http.framing import Head
from ruview_actors.server.http.site import AgentRoute, Responder
from ruview_actors.server.oauth.clients import SCOPE
from ruview_actors.server.oauth.grants import ACCESS_PREFIX
from ruview_actors.server.oauth.sign_in_cache import SignInCache
from ruview_actors.settings.addresses import is_loopback
from ruview_actors.settings.config import Http
from ruview_actors.storage.database import Unavailable

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
MAX_STRANGERS_BODY = 16_384


class Issuer:
    """The address at which clients know this server. Tokens are bound to it."""

    def __init__(self, http: Http) -> None:
        """Raises SetupError."""
        self._has_tls = bool(http.tls_cert)
        self._public = (http.public_url or "").lower().rstrip("/").removesuffix(":443")
        if self._public:
            url = urlsplit(self._public)
            is_safe = not url.path and (url.scheme == "https" or is_loopback(url.hostname or ""))
        else:
            is_safe = self._has_tls or bool(http.allowed_hosts) or is_loopback(http.host)
        if not is_safe:
            raise SetupError(
                "OAuth needs HTTPS. Under [http], set public_url to the address of your tunnel "
                'or proxy, with no path, like "https://home.example.net".'
            )

    def of(self, head: Head) -> str:
        if self._public:
            return self._public
        host = head.headers["host"].lower()  # one of ours, as admission has checked
        is_plain = not self._has_tls and is_loopback(urlsplit(f"//{host}").hostname or "")
        return f"http://{host}" if is_plain else f"https://{host.removesuffix(':443')}"


class OAuthAuthenticator:
    def __init__(self, issuer: Issuer, cache: SignInCache, policy: Policy) -> None:
        self._issuer, self._cache, self._policy = issuer, cache, policy

    def __call__(self, head: Head, rules: Rules, route: AgentRoute) -> bytes | Responder:
        token = bearer_token(head) or b""
        if not token.startswith(ACCESS_PREFIX.encode()):
            who = authenticate(head, rules)
            return self._refusal(head) if isinstance(who, bytes) else route(head, who)
        key = hashlib.sha256(token).hexdigest()
        if key in self._cache.by_access_token or head.length > MAX_STRANGERS_BODY:
            return self._admit(head, key, route)
        return lambda body: partial(self._look_again, head, key, route, body)

    def _admit(self, head: Head, key: str, route: AgentRoute) -> bytes | Responder:
        cache = self._cache
        held = cache.by_access_token.get(key)
        who = held and self._policy.rules.holder_of(bytes.fromhex(held.id))
        if not (held and who and held.asked and held.asked.resource == self._issuer.of(head)):
            return self._refusal(head)
        until, responder = held.access_tokens[key], route(head, who)

        def respond(body: bytes) -> bytes | Later:
            if time.time() < until and key in cache.by_access_token:
                return responder(body)
            return self._refusal(head)

        return respond

    async def _look_again(
        self, head: Head, key: str, route: AgentRoute, body: bytes, connection: Connection
    ) -> bytes | None:
        """Another server of this home may have just issued the token."""
        with suppress(Unavailable):
            await self._cache.catch_up()
        head.judged_by = None
        verdict = self._admit(head, key, route)
        answer = verdict if isinstance(verdict, bytes) else verdict(body)
        return answer if isinstance(answer, bytes) else await answer(connection)

    def _refusal(self, head: Head) -> bytes:
        cause = (
            "This token is unknown, expired or revoked."
            if bearer_token(head)
            else "This server needs a token."
        )
        return unauthorized(
            head,
            f"{cause} Sign in with OAuth, or ask the owner to run `ruview-actors token create`.",
            f'resource_metadata="{self._issuer.of(head)}{RESOURCE_METADATA}/mcp"',
            f'scope="{SCOPE}"',
        )
