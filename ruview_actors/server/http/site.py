"""Routes a request to its responder, once it has passed the checks."""

from collections.abc import Callable, Mapping

import attrs

from ruview_actors.access.audit import Audit
from ruview_actors.access.policy import Policy
from ruview_actors.access.rules import Identity, Rules
from ruview_actors.access.trail import STRANGER
from ruview_actors.server.http.admission import Admission, authenticate
from ruview_actors.server.http.connection import Later
from ruview_actors.server.http.framing import Head
from ruview_actors.server.http.responses import problem

# Called with the body of each request that has one particular head.
Responder = Callable[[bytes], bytes | Later]

_PREFLIGHT = (
    b"HTTP/1.1 204 No Content\r\nAccess-Control-Allow-Methods: GET, POST, DELETE\r\n"
    b"Access-Control-Allow-Headers: Authorization, Content-Type, Last-Event-ID, "
    b"MCP-Protocol-Version, Mcp-Session-Id, Mcp-Method, Mcp-Name\r\n\r\n"
)


@attrs.frozen
class Public:
    """A route that needs no token, so it must tell nothing about the home."""

    respond: Callable[[], bytes]


@attrs.frozen
class Open:
    """A route that needs no token, and itself decides what its request may do."""

    route: Callable[[Head], bytes | Responder]
    any_origin: bool = False  # a secret in the request is its whole authority


AgentRoute = Callable[[Head, Identity], Responder]
Route = AgentRoute | Public | Open
Routes = Mapping[tuple[str, str], Route]  # by method and path
# Finds who asks. Its verdict is kept until the rules change, so a responder must notice expiry.
Authenticator = Callable[[Head, Rules, AgentRoute], bytes | Responder]


def by_token(head: Head, rules: Rules, route: AgentRoute) -> bytes | Responder:
    who = authenticate(head, rules)
    return who if isinstance(who, bytes) else route(head, who)


class Site:
    def __init__(
        self,
        routes: Routes,
        admission: Admission,
        policy: Policy,
        audit: Audit,
        authenticator: Authenticator = by_token,
    ) -> None:
        self._authenticator = authenticator
        self._audit = audit
        self._routes = routes
        self._admission = admission
        self._policy = policy

    def refusal(self, head: Head) -> bytes | None:
        self._judge(head)
        return self._refused(head) if isinstance(head.responder, bytes) else None

    def respond(self, head: Head, body: bytes) -> bytes | Later:
        # The verdict depends only on the head and the rules, so it holds until they change.
        if head.judged_by is not self._policy.rules:
            self._judge(head)
        responder: bytes | Responder = head.responder
        return self._refused(head) if isinstance(responder, bytes) else responder(body)

    def _refused(self, head: Head) -> bytes:
        refusal: bytes = head.responder
        if refusal.startswith(b"HTTP/1.1 401"):
            reason = "token not accepted" if "authorization" in head.headers else "no token"
            self._audit.record(STRANGER, "login", None, False, reason)
        return refusal

    def _judge(self, head: Head) -> None:
        head.extra_headers = b""
        route = self._routes.get((head.method, head.path))
        if isinstance(route, Open) and route.any_origin:
            head.headers.pop("origin", None)
        if origin := self._admission.cors_origin(head):
            head.extra_headers = (
                f"Access-Control-Allow-Origin: {origin}\r\nVary: Origin\r\n"
                "Access-Control-Expose-Headers: Mcp-Session-Id\r\n"
            ).encode()
        head.responder = self._admission.refuse_address(head) or self._route(head)
        head.judged_by = self._policy.rules

    def _route(self, head: Head) -> bytes | Responder:
        path = head.path.removesuffix("/") or "/"
        route = self._routes.get((head.method, path))
        if head.method == "HEAD" and isinstance(page := self._routes.get(("GET", path)), Public):
            route = page
        if isinstance(route, Public):
            return lambda body: route.respond()
        if isinstance(route, Open):
            return route.route(head)
        if route:
            return self._authenticator(head, self._policy.rules, route)
        if not (methods := ", ".join(method for method, known in self._routes if known == path)):
            return problem(404, "There is nothing at this path. MCP is served at /mcp.")
        if head.method == "OPTIONS" and head.extra_headers:
            return _PREFLIGHT
        return problem(405, f"Use {methods}", f"Allow: {methods}\r\n".encode())
