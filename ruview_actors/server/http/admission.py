"""Who is let in: the Host, Origin and token checks."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec

from ruview_actors.access.rules import ANONYMOUS, Identity, Rules
from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import quoted
from ruview_actors.server.http.framing import Head
from ruview_actors.server.http.responses import problem, response
from ruview_actors.settings.addresses import LOOPBACK_HOSTS, host_and_port, is_loopback
from ruview_actors.settings.config import Http

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip", "x-forwarded-host")
HOW_TO_GET_A_TOKEN = (
    "The owner makes one with `ruview-actors token create AGENT`. "
    "Send it in the header `Authorization: Bearer TOKEN`."
)


def is_exposed(http: Http) -> bool:
    """Whether other machines can reach the server, directly or through a proxy, or sign in."""
    names = (http.host, *(_split_host(host)[0] for host in _allowed_hosts(http)))
    return http.oauth or not all(map(is_loopback, names))


class Admission:
    def __init__(self, http: Http, port: int) -> None:
        # Rebinding a DNS name cannot make a browser send an address as the Host.
        self._any_address = not is_loopback(http.host)
        self._hosts = {(name, None) for name in (*LOOPBACK_HOSTS, http.host.lower())}
        self._hosts_given = set(map(_split_host, _allowed_hosts(http)))
        scheme = "https" if http.tls_cert else "http"
        self._own_origins = {f"{scheme}://{host_and_port(name, port)}" for name in LOOPBACK_HOSTS}
        self._foreign_origins = set(map(_origin, http.allowed_origins))

    def refuse_address(self, head: Head) -> bytes | None:
        if (host := head.headers.get("host", "").lower()) == "":
            return problem(400, "The request has no Host header")
        if not self._is_our_host(host):
            message = f"The Host {quoted(host)} is not allowed. Add it to RUVIEW_ALLOWED_HOSTS."
            return problem(421, message)
        if (origin := head.headers.get("origin")) is None or self.cors_origin(head):
            return None
        if origin.lower() in (*self._own_origins, f"http://{host}", f"https://{host}"):
            return None
        message = f"The Origin {quoted(origin)} is not allowed. Add it to RUVIEW_ALLOWED_ORIGINS."
        return problem(403, message)

    def cors_origin(self, head: Head) -> str | None:
        origin = head.headers.get("origin", "").lower()
        return origin if origin in self._foreign_origins else None

    def _is_our_host(self, host: str) -> bool:
        with suppress(ValueError):
            name, port = _split_host(host)
            if (name, None) in self._hosts or {(name, None), (name, port)} & self._hosts_given:
                return True
            return self._any_address and bool(ipaddress.ip_address(name))
        return False


def bearer_token(head: Head) -> bytes | None:
    scheme, _, token = head.headers.get("authorization", "").partition(" ")
    return token.strip().encode("latin-1") if scheme.lower() == "bearer" else None


def authenticate(head: Head, rules: Rules) -> Identity | bytes:
    """The agent, or the 401 response."""
    given = bearer_token(head)
    who = rules.identify(given) or rules.identify(None)
    cause = "This token is unknown or revoked." if given else "This server needs a token."
    if who and who.credential == ANONYMOUS and _is_proxied(head):
        who, cause = None, "A request that comes through a proxy needs a token."
    if who:
        return who
    if rules.problem:
        cause += f" Note that {rules.problem}."
    return unauthorized(head, f"{cause} {HOW_TO_GET_A_TOKEN}")


def _is_proxied(head: Head) -> bool:
    """By default nginx adds no header, but it speaks HTTP/1.0 and needlessly asks to close."""
    headers = head.headers
    is_nginx = not head.is_1_1 and headers.get("connection") == "close"
    return is_nginx or any(name in headers for name in _PROXY_HEADERS)


def unauthorized(head: Head, message: str, *parameters: str) -> bytes:
    error = ['error="invalid_token"'] if bearer_token(head) else []
    challenge = ", ".join(['realm="ruview-actors"', *error, *parameters])
    return problem(401, message, f"WWW-Authenticate: Bearer {challenge}\r\n".encode())


def no_registration() -> bytes:
    """After a 401 many clients try OAuth, and then show only this, in OAuth's own form."""
    cause = f"The token is missing, wrong or revoked, and OAuth is off. {HOW_TO_GET_A_TOKEN}"
    error = {"error": "invalid_token", "error_description": cause}
    return response(401, msgspec.json.encode(error))


def _split_host(host: str) -> tuple[str, int | None]:
    parts = urlsplit(f"//{host}")
    if not parts.hostname or parts.netloc != host or "@" in host:
        raise ValueError(host)
    return parts.hostname, parts.port


def _allowed_hosts(http: Http) -> list[str]:
    hosts = [host.strip().lower() for host in http.allowed_hosts]
    if http.public_url:
        hosts.append(urlsplit(http.public_url).netloc.lower().removesuffix(":443"))
    for host in hosts:
        try:
            _split_host(host.replace("*", "/"))
        except ValueError:
            raise SetupError(
                f"the allowed host {quoted(host)} is not a name or name:port; "
                "write it like home.example.net, without a scheme or wildcard"
            ) from None
    return hosts


def _origin(spelled: str) -> str:
    """As a browser would send it."""
    origin = spelled.strip().lower().rstrip("/")
    scheme, _, host = origin.partition("://")
    if not (host and origin.isascii() and origin.isprintable()) or set(host) & {"/", "*", " "}:
        raise SetupError(
            f"the allowed origin {quoted(spelled)} is not an origin; "
            "write it like https://home.example.net, without a path or wildcard"
        )
    return origin.removesuffix({"http": ":80", "https": ":443"}.get(scheme, ""))
