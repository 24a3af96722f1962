"""The three ways in which a client says who it is. None of them lets it in."""

import base64
import re
from typing import Annotated
from urllib.parse import urlsplit

import attrs
import msgspec
from authlib.oauth2.rfc6749 import ClientMixin
from msgspec import Meta, Struct

SCOPE = "ruview"  # the only one: the owner, and not the client, chooses what it stands for
MAX_CLIENT_ID = 2000
_REGISTERED = "rvc_"
_LOOPBACK = re.compile(r"http://(localhost|127\.0\.0\.1|\[::1\])(?::[0-9]{1,5})?(?=[/?]|\Z)")
_HTTPS = re.compile(r"https://[A-Za-z0-9.-]+(:[0-9]{1,5})?(?=[/?]|\Z)")
_URL_TEXT = re.compile(r"[A-Za-z0-9._~:/?@!$&'()*+,;=%\[\]-]+")


class Metadata(Struct, omit_defaults=True):
    redirect_uris: Annotated[list[str], Meta(max_length=20)]
    client_name: Annotated[str, Meta(max_length=200)] | None = None
    client_id: str | None = None


def is_loopback_uri(uri: str) -> bool:
    return bool(_LOOPBACK.match(uri))


def is_safe_redirect(uri: str) -> bool:
    return bool(_URL_TEXT.fullmatch(uri) and (_HTTPS.match(uri) or is_loopback_uri(uri)))


def host_of(uri: str) -> str:
    return urlsplit(uri).hostname or ""


@attrs.frozen
class OAuthClient(ClientMixin):
    """Every client is public: PKCE proves who began a sign-in, and a secret would add nothing."""

    id: str
    name: str = ""
    redirect_uris: tuple[str, ...] = ()
    is_known: bool = False  # we, and not a stranger, chose its redirects

    @classmethod
    def described(cls, client_id: str, metadata: Metadata) -> "OAuthClient":
        uris = tuple(filter(is_safe_redirect, metadata.redirect_uris))
        return cls(client_id, metadata.client_name or "An unnamed client", uris)

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        """Exactly, but for the port on loopback, which a program picks as it starts."""

        def portless(uri: str) -> str:
            return _LOOPBACK.sub(r"http://\1", uri, count=1) if is_loopback_uri(uri) else uri

        return portless(redirect_uri) in map(portless, self.redirect_uris)

    def get_client_id(self) -> str:
        return self.id

    def get_default_redirect_uri(self) -> str | None:
        return self.redirect_uris[0] if len(self.redirect_uris) == 1 else None

    def get_allowed_scope(self, scope: str | None) -> str:
        return SCOPE

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return method == "none"

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type in ("authorization_code", "refresh_token")


def known_clients(home_assistant_url: str | None) -> dict[str, OAuthClient]:
    """Home Assistant cannot register. The others then need no fetch, which could be held up."""
    own = f"{(home_assistant_url or '').rstrip('/')}/auth/external/callback"
    rows = {
        "home-assistant": (
            "Home Assistant",
            "https://my.home-assistant.io/redirect/oauth",
            *([own] if home_assistant_url and _URL_TEXT.fullmatch(own) else []),
        ),
        "https://claude.ai/oauth/mcp-oauth-client-metadata": (
            "Claude",
            "https://claude.ai/api/mcp/auth_callback",
        ),
        "https://claude.ai/oauth/claude-code-client-metadata": (
            "Claude Code",
            "http://localhost/callback",
            "http://127.0.0.1/callback",
        ),
        "https://chatgpt.com/oauth/client.json": (
            "ChatGPT",
            "https://chatgpt.com/connector_platform_oauth_redirect",
        ),
    }
    return {key: OAuthClient(key, name, tuple(uris), True) for key, (name, *uris) in rows.items()}


def register(body: bytes) -> OAuthClient:
    """The id holds the registration, so there is no table to fill. Raises ValueError.

    It needs no signature: whoever could alter it could as well register anew.
    """
    asked = msgspec.json.decode(body, type=Metadata)
    kept = Metadata(list(filter(is_safe_redirect, asked.redirect_uris)), asked.client_name)
    if not kept.redirect_uris:
        raise ValueError("redirect_uris needs an https or loopback address with no fragment")
    encoded = base64.urlsafe_b64encode(msgspec.json.encode(kept)).decode().rstrip("=")
    if len(client_id := _REGISTERED + encoded) > MAX_CLIENT_ID:
        raise ValueError("the name and redirect_uris are too long")
    return OAuthClient.described(client_id, kept)


def registered(client_id: str) -> OAuthClient | None:
    if not client_id.startswith(_REGISTERED):
        return None
    try:
        encoded = base64.urlsafe_b64decode(client_id.removeprefix(_REGISTERED) + "==")
        return OAuthClient.described(client_id, msgspec.json.decode(encoded, type=Metadata))
    except (ValueError, RecursionError):
        return None
