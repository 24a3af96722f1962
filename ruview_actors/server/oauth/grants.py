"""The rules of OAuth, as Authlib's grants over the stored sign-ins. No I/O."""

import logging
import secrets
import time
from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import urlsplit

import attrs
from authlib.oauth2 import OAuth2Error
from authlib.oauth2.rfc6749 import (
    AuthorizationCodeGrant,
    AuthorizationCodeMixin,
    AuthorizationServer,
    InvalidGrantError,
    OAuth2Request,
    RefreshTokenGrant,
    TokenMixin,
)
from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload
from authlib.oauth2.rfc7636 import CodeChallenge
from authlib.oauth2.rfc9207 import IssuerParameter

from ruview_actors.access.sign_ins import IDLE_S, Authorization, SignIn, digest
from ruview_actors.server.oauth.clients import SCOPE, OAuthClient

logging.getLogger("authlib").setLevel(logging.INFO)  # below that, it logs whole tokens

ACCESS_PREFIX = "rvo_"
ACCESS_S = 900  # Claude refreshes five minutes early
CODE_S = 120
GRACE_S = 30  # for a refresh that is sent twice, or whose answer was lost
_KEPT = 8  # of a sign-in's codes, access tokens and refresh tokens

Parameters = Mapping[str, str]


@attrs.frozen
class OAuthReply:
    status: int
    body: dict[str, Any]
    location: str | None = None


def family_of(refresh_token: str) -> str:
    return digest(refresh_token.partition(".")[0])


def holder_of(sign_ins: Mapping[str, SignIn], secret: str) -> SignIn | None:
    """The sign-in that was given this code or token, even if that is no longer valid."""
    whole, family = digest(secret), family_of(secret)
    for each in sign_ins.values():
        if each.family == family or whole in each.codes or whole in each.access_tokens:
            return each
    return None


class Flow(AuthorizationServer[OAuthClient, SignIn, OAuthReply]):
    """Answers one request, changing `sign_in` as it goes."""

    defer_anonymous_errors = False

    def __init__(self, issuer: str, client: OAuthClient, sign_in: SignIn | None = None) -> None:
        super().__init__()
        self.issuer, self.client, self.sign_in = issuer, client, sign_in
        self.replayed: str | None = None  # what was used twice, and so may have been stolen
        self.register_grant(_CodeGrant, [_Pkce()])
        self.register_grant(_RefreshGrant)
        self.register_extension(_Issuer(issuer))
        self.register_token_generator("default", self._new_tokens)

    def check(self, parameters: Parameters) -> Authorization:
        """What an authorization request asks for. Raises OAuth2Error."""
        grant = self.get_consent_grant(parameters)
        self.check_resource(
            parameters, redirect_uri=grant.redirect_uri, state=parameters.get("state")
        )
        redirect_uri, challenge = parameters.get("redirect_uri"), parameters["code_challenge"]
        return Authorization(self.client.id, redirect_uri, challenge, self.issuer)

    def give_code(self, parameters: Parameters) -> OAuthReply:
        grant = self.get_consent_grant(parameters)
        return self.create_authorization_response(parameters, self.sign_in, grant)

    def check_resource(self, parameters: Parameters, **where: Any) -> None:
        """RFC 8707, which Authlib ignores. This server is the only resource."""
        try:
            asked = urlsplit(parameters.get("resource", self.issuer))
            origin = f"{asked.scheme}://{asked.netloc}".lower().removesuffix(":443")
            if origin == self.issuer and asked.path.rstrip("/") in ("", "/mcp", "/sse"):
                return
        except ValueError:
            pass
        raise OAuth2Error(f"The resource is {self.issuer}/mcp.", error="invalid_target", **where)

    def query_client(self, client_id: str) -> OAuthClient:
        return self.client

    def create_oauth2_request(self, request: Parameters) -> OAuth2Request[OAuthClient, SignIn]:
        return _Request(request)

    def handle_response(self, status: int | None, body: Any, headers: list[Any]) -> OAuthReply:
        return OAuthReply(status or 200, body or {}, dict(headers).get("Location"))

    def send_signal(self, name: str, *args: Any, **kwargs: Any) -> None:
        """Nothing listens."""

    def _new_tokens(self, request: OAuth2Request[OAuthClient, SignIn], **_: Any) -> dict[str, Any]:
        self.check_resource(request.form)
        earlier = request.form["refresh_token"] if request.refresh_token else None
        family = earlier.partition(".")[0] if earlier else f"rvr_{secrets.token_urlsafe(24)}"
        return {
            "token_type": "Bearer",
            "access_token": ACCESS_PREFIX + secrets.token_urlsafe(32),
            "refresh_token": f"{family}.{secrets.token_urlsafe(32)}",
            "expires_in": ACCESS_S,
            "scope": SCOPE,
        }

    def save_token(
        self, token: dict[str, Any], request: OAuth2Request[OAuthClient, SignIn]
    ) -> None:
        held, now = request.user, time.time()
        earlier = {key: min(until, now + GRACE_S) for key, until in held.refresh_tokens.items()}
        if request.refresh_token and held.refresh_tokens[request.refresh_token.key] < now + GRACE_S:
            earlier = held.refresh_tokens  # a repeat: the client may keep either answer
        held.refresh_tokens = _with(earlier, token["refresh_token"], IDLE_S)
        held.access_tokens = _with(held.access_tokens, token["access_token"], ACCESS_S)
        held.family, held.consent_code = family_of(token["refresh_token"]), None
        held.expires = now + IDLE_S

    def own(self, client: OAuthClient) -> SignIn | None:
        """The sign-in, if it is this client's, at this server, and has not lapsed."""
        held = self.sign_in
        if held is None or held.asked is None or held.expires < time.time():
            return None
        return (
            held
            if (held.asked.client_id, held.asked.resource) == (client.id, self.issuer)
            else None
        )


def _with(secrets: dict[str, float], secret: str, lasting_s: float) -> dict[str, float]:
    now = time.time()
    live = [(key, until) for key, until in secrets.items() if now < until]
    return dict([*live, (digest(secret), now + lasting_s)][-_KEPT:])


class _Request(OAuth2Request[OAuthClient, SignIn]):
    def __init__(self, parameters: Parameters) -> None:
        # Authlib wants an https URL. Ours is checked at start, and may be on loopback.
        super().__init__("POST", "https://localhost/")
        unused = ("scope", "client_secret")
        self.payload = BasicOAuth2Payload({k: v for k, v in parameters.items() if k not in unused})

    @property
    def form(self) -> Parameters:
        return self.payload.data

    args = form


class _Pkce(CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]  # noqa: RUF012


class _Issuer(IssuerParameter):
    def __init__(self, issuer: str) -> None:
        self._issuer = issuer

    def get_issuer(self) -> str:
        return self._issuer


@attrs.frozen
class _Code(AuthorizationCodeMixin):
    redirect_uri: str | None
    code_challenge: str
    code_challenge_method: ClassVar[str] = "S256"

    def get_redirect_uri(self) -> str | None:
        return self.redirect_uri

    def get_scope(self) -> str:
        return SCOPE


class _CodeGrant(AuthorizationCodeGrant[OAuthClient, SignIn, _Code]):
    TOKEN_ENDPOINT_AUTH_METHODS = ["none"]  # noqa: RUF012
    server: Flow

    def save_authorization_code(
        self, code: str, request: OAuth2Request[OAuthClient, SignIn]
    ) -> None:
        held = request.user
        held.asked, held.codes = self.server.check(request.form), _with(held.codes, code, CODE_S)
        held.expires = max(held.expires, time.time() + CODE_S)

    def query_authorization_code(self, code: str, client: OAuthClient) -> _Code | None:
        held = self.server.own(client)
        if not (held and held.asked and time.time() < held.codes.get(digest(code), 0)):
            return None
        if held.family:
            self.server.replayed = "an authorization code"
            return None
        return _Code(held.asked.redirect_uri, held.asked.code_challenge)

    def authenticate_user(self, authorization_code: _Code) -> SignIn | None:
        return self.server.sign_in

    def delete_authorization_code(self, authorization_code: _Code) -> None:
        """It is kept so that a replay is noticed. A sign-in with a `family` takes no code."""


@attrs.frozen
class _Refresh(TokenMixin):
    key: str

    def check_client(self, client: OAuthClient) -> bool:
        return True  # `Flow.own` has


class _RefreshGrant(RefreshTokenGrant[OAuthClient, SignIn, _Refresh]):
    TOKEN_ENDPOINT_AUTH_METHODS = ["none"]  # noqa: RUF012
    server: Flow

    def authenticate_refresh_token(self, refresh_token: str) -> _Refresh:
        held = self.server.own(self.server.client)
        if held and held.family == family_of(refresh_token):
            if time.time() < held.refresh_tokens.get(digest(refresh_token), 0):
                return _Refresh(digest(refresh_token))
            self.server.replayed = "a refresh token"
        raise InvalidGrantError("The refresh token is not valid. Sign in again.")

    def authenticate_user(self, refresh_token: _Refresh) -> SignIn | None:
        return self.server.sign_in

    def issue_token(self, user: SignIn, refresh_token: _Refresh) -> dict[str, Any]:
        return self.generate_token(user=user)

    def revoke_old_credential(self, refresh_token: _Refresh) -> None:
        """`Flow.save_token` has left it only its grace."""
