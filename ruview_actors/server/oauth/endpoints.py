"""The authorization server's routes, which anyone on the internet can reach.

Nothing is stored for a request until the owner has approved it. Requests that prove nothing are
limited by where they come from; those of an approved client are not.
"""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from functools import partial
from urllib.parse import parse_qsl, urlencode

import attrs
import msgspec
import trio
from authlib.oauth2 import OAuth2Error
from authlib.oauth2.rfc6749 import InvalidClientError, InvalidGrantError, InvalidRequestError
from authlib.oauth2.rfc6749.util import extract_basic_authorization

from ruview_actors.access.rules import Identity
from ruview_actors.access.sign_ins import SignIn, digest
from ruview_actors.bridge import Bridge
from ruview_actors.model.errors import SetupError
from ruview_actors.server.http.connection import Connection
from ruview_actors.server.http.framing import Head
from ruview_actors.server.http.responses import response
from ruview_actors.server.http.site import Authenticator, Open, Responder, Routes
from ruview_actors.server.oauth import clients
from ruview_actors.server.oauth.bearers import (
    MAX_STRANGERS_BODY,
    RESOURCE_METADATA,
    Issuer,
    OAuthAuthenticator,
)
from ruview_actors.server.oauth.clients import SCOPE, OAuthClient, host_of, is_loopback_uri
from ruview_actors.server.oauth.documents import Documents
from ruview_actors.server.oauth.grants import Flow, OAuthReply, Parameters, holder_of
from ruview_actors.server.oauth.pages import consent_page, refusal_page
from ruview_actors.server.oauth.sign_in_cache import SignInCache
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.database import Unavailable
from ruview_actors.tools.gate.usage import RateLimit

REQUESTS_PER_S = 50
FETCHES_PER_S = 1
PAGE_WAITS_S = 20  # the browser shows the code meanwhile
_SOURCES = 4096  # addresses share this many allowances, which bounds the table
_POLICY_FOLLOWS_S = 1
_WAITING = "ruview_waiting"
_GRANT_TYPES = ("authorization_code", "refresh_token")


@asynccontextmanager
async def open_oauth(
    settings: Settings,
) -> AsyncIterator[Callable[[Bridge], tuple[Authenticator, Routes]]]:
    """Raises SetupError."""
    issuer = Issuer(settings.config.http)
    async with aclosing(SignInCache(settings.home)) as cache:
        try:
            await cache.catch_up()
        except Unavailable as error:
            if not settings.home.config_url:  # falls must alert while the database is lost
                raise SetupError(str(error)) from None
        yield lambda bridge: (
            OAuthAuthenticator(issuer, cache, bridge.policy),
            Endpoints(bridge, issuer, cache).routes(),
        )


@attrs.frozen
class _Request:
    head: Head
    body: bytes
    issuer: str
    source: str
    connection: Connection


class Endpoints:
    def __init__(self, bridge: Bridge, issuer: Issuer, cache: SignInCache) -> None:
        self._policy, self._audit = bridge.policy, bridge.audit
        self._issuer, self._cache = issuer, cache
        assistant = bridge.settings.config.home_assistant
        self._known = clients.known_clients(assistant.url)
        self._documents = Documents()
        self._requests, self._fetches = RateLimit(REQUESTS_PER_S), RateLimit(FETCHES_PER_S)

    def routes(self) -> Routes:
        def fixed(describe: Callable[[str], object]) -> Open:
            return Open(lambda head: _json(200, describe(self._issuer.of(head))))

        def later(answer: Callable[[_Request], Awaitable[bytes]]) -> Open:
            def route(head: Head) -> bytes | Responder:
                if head.length > MAX_STRANGERS_BODY:
                    return _TOO_LARGE
                return lambda body: partial(self._answer, answer, head, body)

            return Open(route)

        return {
            ("GET", RESOURCE_METADATA): fixed(_resource_metadata),
            ("GET", f"{RESOURCE_METADATA}/mcp"): fixed(_resource_metadata),
            ("GET", "/.well-known/oauth-authorization-server"): fixed(_server_metadata),
            ("POST", "/register"): later(self._register),
            ("GET", "/authorize"): later(self._authorize),
            ("POST", "/token"): later(self._token),
            ("POST", "/revoke"): later(self._revoke),
        }

    async def _answer(
        self,
        answer: Callable[[_Request], Awaitable[bytes]],
        head: Head,
        body: bytes,
        connection: Connection,
    ) -> bytes:
        if len(body) > MAX_STRANGERS_BODY:
            return _TOO_LARGE
        # A proxy appends the address that it saw. What comes before it is the sender's word.
        forwarded = head.headers.get("x-forwarded-for", "").rpartition(",")[2]
        source = str(hash((connection.peer_address(), forwarded.strip())) % _SOURCES)
        try:
            if problem := self._policy.rules.problem:
                raise _busy(f"The server cannot tell who is approved: {problem}")
            return await answer(_Request(head, body, self._issuer.of(head), source, connection))
        except Unavailable as cause:
            error = _busy(str(cause))
        except OAuth2Error as cause:
            error = cause
        if head.method == "GET":
            return refusal_page(error.status_code, f"{error.description} ({error.error})")
        return _json(error.status_code, dict(error.get_body()))

    async def _register(self, request: _Request) -> bytes:
        _count(self._requests, request)
        try:
            client = clients.register(request.body)
        except (ValueError, RecursionError) as cause:
            raise _error("invalid_client_metadata", str(cause)) from None
        registration = {
            "client_id": client.id,
            "client_name": client.name,
            "redirect_uris": client.redirect_uris,
            "token_endpoint_auth_method": "none",
            "grant_types": _GRANT_TYPES,
            "response_types": ["code"],
        }
        return _json(201, registration)

    async def _authorize(self, request: _Request) -> bytes:
        parameters = _parameters(request.head.query)
        client = await self._client(parameters, request)
        if not self._cache.codes:
            await self._cache.catch_up()
        if not (codes := self._cache.codes):
            raise _busy("Too many requests. Try again in a second.")
        flow = Flow(request.issuer, client)
        try:
            asked = flow.check(parameters)
        except OAuth2Error as error:
            # Anyone can register an address, so sending errors there would be an open redirect.
            if error.redirect_uri and (client.is_known or is_loopback_uri(error.redirect_uri)):
                return _encoded(flow.handle_error_response(None, error))
            raise
        if not (approved := self._approval_of(codes.of(asked))):
            _count(self._requests, request)
            wait_s = PAGE_WAITS_S if _WAITING in parameters else 0
            approved = await self._wait_for_approval(codes.of(asked), wait_s, request.connection)
        redirect_uri = asked.redirect_uri or client.redirect_uris[0]

        def give_code(sign_ins: dict[str, SignIn]) -> OAuthReply | None:
            held = sign_ins.get(approved.id) if approved else None
            if held is None or held.family or held.asked not in (None, asked):
                return None
            return Flow(request.issuer, client, held).give_code(parameters)

        if (
            approved
            and await self._holder(approved)
            and (reply := await self._cache.change(give_code))
        ):
            label = f"{client.name} at {host_of(redirect_uri)}"
            await self._cache.relist(approved, lambda token: attrs.evolve(token, client=label))
            return _encoded(reply)
        next_query = urlencode({**parameters, _WAITING: "1"})
        return consent_page(client, redirect_uri, codes.of(asked)[0], next_query)

    async def _client(self, parameters: Parameters, request: _Request) -> OAuthClient:
        client_id = parameters.get("client_id", "")
        if len(client_id) > clients.MAX_CLIENT_ID:
            raise InvalidClientError("The client_id is too long.")
        known = self._known.get(client_id)
        if not client_id.startswith("https://"):
            if client := known or clients.registered(client_id):
                return client
            raise InvalidClientError("This client is not registered.")
        if known and known.check_redirect_uri(parameters.get("redirect_uri", "")):
            return known
        if client := self._documents.kept(client_id):
            return client
        _count(self._fetches, request)
        try:
            return await self._documents.fetch(client_id)
        except ValueError as cause:
            raise _error("invalid_client", f"The client's metadata is no use: {cause}") from None

    def _approval_of(self, shown: list[str]) -> SignIn | None:
        codes, now = set(map(digest, shown)), time.time()
        sign_ins = self._cache.sign_ins.values()
        return next((s for s in sign_ins if s.consent_code in codes and now < s.expires), None)

    async def _wait_for_approval(
        self, shown: list[str], seconds: float, connection: Connection
    ) -> SignIn | None:
        deadline = trio.current_time() + seconds
        while await self._cache.catch_up() and not connection.closed:
            if (approved := self._approval_of(shown)) or trio.current_time() >= deadline:
                return approved
        return None

    async def _holder(self, held: SignIn) -> Identity | None:
        """Its agent, unless it is revoked. A new approval may not have reached the policy yet."""
        credential = bytes.fromhex(held.id)
        if held.asked is None and not self._policy.rules.holder_of(credential):
            changed = trio.Event()
            with self._policy.listening(changed.set), trio.move_on_after(_POLICY_FOLLOWS_S):
                await changed.wait()
        return self._policy.rules.holder_of(credential)

    async def _sign_in(self, secret: str, request: _Request) -> tuple[SignIn, Identity] | None:
        if not holder_of(self._cache.sign_ins, secret):
            _count(self._requests, request)
            await self._cache.catch_up()
        held = holder_of(self._cache.sign_ins, secret)
        who = await self._holder(held) if held else None
        return (held, who) if held and who else None

    async def _token(self, request: _Request) -> bytes:
        parameters = _form(request)
        if (grant_type := parameters.get("grant_type")) not in _GRANT_TYPES:
            raise _error("unsupported_grant_type", f"Use {' or '.join(_GRANT_TYPES)}.")
        is_refresh = grant_type == "refresh_token"
        secret = parameters.get("refresh_token" if is_refresh else "code", "")
        if not (found := await self._sign_in(secret, request)):
            raise InvalidGrantError("This is unknown, expired or revoked. Sign in again.")
        held, who = found

        def exchange(sign_ins: dict[str, SignIn]) -> tuple[OAuthReply, str | None]:
            client = OAuthClient(parameters.get("client_id", ""))
            flow = Flow(request.issuer, client, sign_ins.get(held.id))
            return flow.create_token_response(parameters), flow.replayed

        reply, replayed = await self._cache.change(exchange)
        action = "oauth.refresh" if is_refresh else "oauth.sign_in"
        error = reply.body.get("error")
        self._audit.record(who.agent, action, None, not error, error or "tokens issued")
        if replayed:
            await self._end(held, who, f"{replayed} was used again, so it may be stolen")
        return _encoded(reply)

    async def _revoke(self, request: _Request) -> bytes:
        parameters = _form(request)
        token = parameters.get("token", "")
        if (found := await self._sign_in(token, request)) and digest(token) not in found[0].codes:
            await self._end(*found, "the client signed out")
        return _json(200, {})

    async def _end(self, held: SignIn, who: Identity, reason: str) -> None:
        self._audit.record(who.agent, "oauth.revoke", None, True, reason)
        await self._cache.relist(held, lambda token: None)
        await self._cache.change(lambda sign_ins: sign_ins.pop(held.id, None))


def _count(limit: RateLimit, request: _Request) -> None:
    if limit.delay(request.source, trio.current_time()):
        raise _busy("Too many requests. Try again in a second.", 429)


def _parameters(encoded: str) -> dict[str, str]:
    try:
        pairs = parse_qsl(encoded, max_num_fields=40)
    except ValueError:
        raise InvalidRequestError("There are too many parameters.") from None
    if len(set(pairs)) > len(parameters := dict(pairs)):
        raise InvalidRequestError("A parameter is given twice.")
    return parameters


def _form(request: _Request) -> Parameters:
    """A client that was given a secret by hand may name itself in the Authorization header."""
    named, _ = extract_basic_authorization(
        {"Authorization": request.head.headers.get("authorization", "")}
    )
    return ({"client_id": named} if named else {}) | _parameters(request.body.decode("latin-1"))


def _error(code: str, description: str, status: int = 400) -> OAuth2Error:
    error = OAuth2Error(error=code, status_code=status)
    error.description = description  # the constructor refuses quotes
    return error


def _busy(description: str, status: int = 503) -> OAuth2Error:
    """Never `invalid_grant`, on which a client would throw its tokens away."""
    return _error("temporarily_unavailable", description, status)


def _json(status: int, body: object) -> bytes:
    retry = b"Retry-After: 1\r\n" if status in (429, 503) else b""
    return response(status, msgspec.json.encode(body), headers=retry)


def _encoded(reply: OAuthReply) -> bytes:
    if reply.location is None:
        return _json(reply.status, reply.body)
    return response(303, b"", "text/plain", f"Location: {reply.location}\r\n".encode())


_TOO_LARGE = _json(413, {"error": "invalid_request", "error_description": "Over 16 KiB."})


def _resource_metadata(issuer: str) -> object:
    return {
        "resource": f"{issuer}/mcp",
        "authorization_servers": [issuer],
        "scopes_supported": [SCOPE],
        "bearer_methods_supported": ["header"],
    }


def _server_metadata(issuer: str) -> object:
    return {
        "issuer": issuer,
        "authorization_endpoint": f"{issuer}/authorize",
        "token_endpoint": f"{issuer}/token",
        "registration_endpoint": f"{issuer}/register",
        "revocation_endpoint": f"{issuer}/revoke",
        "scopes_supported": [SCOPE, "offline_access"],
        "response_types_supported": ["code"],
        "grant_types_supported": _GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
        "client_id_metadata_document_supported": True,
        "authorization_response_iss_parameter_supported": True,
    }
