"""MCP requests in both eras, and a plain client for what precedes a measurement."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from enum import StrEnum
from http.client import HTTPConnection
from itertools import count, cycle, islice
from typing import Any

import attrs

# Requests have the size and shape of Claude Code's, in which two keys of `_meta` never repeat.
_IDENTITY = {
    "name": "bench-client",
    "title": "Bench Client",
    "version": "1.0.100",
    "description": "A client that measures servers",
    "websiteUrl": "https://example.com/bench-client",
}
_CAPABILITIES = {"roots": {"listChanged": True}, "elicitation": {"form": {}, "url": {}}}
_UNIQUE = 999_999_999_999  # stands for the request's id
_ids = count(1_000_000_000)  # far above the generator's


class Era(StrEnum):
    SESSIONS = "2025-11-25"
    STATELESS = "2026-07-28"


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def fields(**values: object) -> tuple[str, ...]:
    """How these members look in an answer's JSON."""
    return tuple(f'"{name}":{compact(value)}' for name, value in values.items())


def in_text(texts: Sequence[str]) -> tuple[str, ...]:
    """How `texts` look inside a JSON string, as in a resource's contents."""
    return tuple(compact(text)[1:-1] for text in texts)


@attrs.frozen
class Change:
    """Frames for an upstream to send, and the text by which their effect shows."""

    server: int
    packet: Sequence[str]
    shows: str


@attrs.frozen
class Call:
    method: str
    params: Mapping[str, Any] = attrs.Factory(dict)
    expect: Sequence[str] = ()  # texts that the result must hold
    change: Change | None = None  # sent first; the call repeats until its answer shows it

    def message(self, era: Era, unique: int = _UNIQUE) -> dict[str, Any]:
        """Without `jsonrpc` and `id`."""
        meta: dict[str, object] = {}
        if era is Era.STATELESS:
            meta = {
                "io.modelcontextprotocol/protocolVersion": era,
                "io.modelcontextprotocol/clientInfo": _IDENTITY,
                "io.modelcontextprotocol/clientCapabilities": _CAPABILITIES,
            }
        if not self.method.startswith("notifications/"):
            meta |= {"claudecode/toolUseId": f"toolu_01{unique}", "progressToken": unique}
        return {
            "method": self.method,
            "params": {**self.params, **({"_meta": meta} if meta else {})},
        }

    def encoded(self, era: Era) -> bytes:
        unique = next(_ids)
        identifier = {} if self.method.startswith("notifications/") else {"id": unique}
        return compact({"jsonrpc": "2.0", **identifier, **self.message(era, unique)}).encode()

    def headers(self, era: Era) -> dict[str, str]:
        if era is Era.SESSIONS:
            return {}
        name = self.params.get("name") or self.params.get("uri")
        return {"Mcp-Method": self.method, **({"Mcp-Name": name} if name else {})}

    def plan(self, era: Era) -> dict[str, Any]:
        return {
            "headers": _lines(self.headers(era)),
            "tail": f",{compact(self.message(era))[1:]}".split(str(_UNIQUE)),
            "expect": self.expect,
            "change": self.change and attrs.asdict(self.change),
        }

    def is_answered_by(self, answer: str) -> bool:
        wanted = ('"result"', *self.expect)
        return all(text in answer for text in wanted) and '"isError":true' not in answer

    def check(self, answer: str) -> None:
        if not self.is_answered_by(answer):
            raise RuntimeError(f"wanted {self.expect} for {self.params} but got {answer[:700]}")


def tool(name: str, expect: Sequence[str] = (), /, **arguments: object) -> Call:
    """`name` as in `presence.now`."""
    listed = "ruview_" + name.replace(".", "_")
    return Call("tools/call", {"name": listed, "arguments": arguments}, expect)


def varied(call: Call) -> list[Call]:
    """A read as models ask for it: with no `max_age_ms`, and with several of different lengths."""
    arguments = call.params["arguments"]
    extras = ({}, {"max_age_ms": 5000}, {"max_age_ms": 60_000}, {"max_age_ms": 120_000.5})
    return [attrs.evolve(call, params={**call.params, "arguments": arguments | e}) for e in extras]


INITIALIZE = Call(
    "initialize",
    {"protocolVersion": Era.SESSIONS, "capabilities": {}, "clientInfo": _IDENTITY},
    ['"serverInfo"'],
)
INITIALIZED = Call("notifications/initialized")


def _lines(headers: Mapping[str, str]) -> str:
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items())


@attrs.frozen
class Client:
    """An agent's credential and, in the session era, its session. It holds no connection."""

    port: int
    era: Era
    token: str
    session: str | None = None

    def headers(self) -> dict[str, str]:
        return {
            "Host": f"127.0.0.1:{self.port}",
            "Authorization": f"Bearer {self.token}",
            "Accept": "application/json, text/event-stream",
            "Accept-Encoding": "identity",
            "Connection": "keep-alive",
            "Content-Type": "application/json",
            "User-Agent": "bench-client/1.0.100 (cli)",
            "MCP-Protocol-Version": self.era,
            **({"Mcp-Session-Id": self.session} if self.session else {}),
        }

    def head(self, method: str = "POST") -> str:
        return f"{method} /mcp HTTP/1.1\r\n{_lines(self.headers())}"

    def request(self, call: Call) -> str:
        """As it goes on the wire."""
        body = call.encoded(self.era).decode()
        headers = {**call.headers(self.era), "Content-Length": str(len(body))}
        return f"{self.head()}{_lines(headers)}\r\n{body}"

    def connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=60))

    def post(self, connection: HTTPConnection, call: Call) -> tuple[str, str | None]:
        """The answer's body and session id."""
        headers = {**self.headers(), **call.headers(self.era)}
        connection.request("POST", "/mcp", call.encoded(self.era), headers)
        response = connection.getresponse()
        body = response.read().decode()
        if response.status >= 300:
            raise RuntimeError(f"{call.method} got {response.status} {body[:500]}")
        return body, response.getheader("Mcp-Session-Id")

    def answer(self, call: Call) -> str:
        """Unchecked, for polling."""
        with self.connect() as connection:
            return self.post(connection, call)[0]

    def result(self, call: Call) -> Any:
        """A tool's structured content, or any other method's result. Raises if it is wrong."""
        call.check(answer := self.answer(call))
        result = json.loads(answer)["result"]
        return result.get("structuredContent", result)


def open_clients(port: int, era: Era, tokens: Sequence[str], number: int) -> list[Client]:
    """`number` clients that take `tokens` in turn."""
    clients = [Client(port, era, token) for token in islice(cycle(tokens), number)]
    return list(_with_sessions(clients)) if era is Era.SESSIONS else clients


def _with_sessions(clients: Sequence[Client]) -> Iterator[Client]:
    with clients[0].connect() as connection:
        for client in clients:
            opened = attrs.evolve(client, session=client.post(connection, INITIALIZE)[1])
            opened.post(connection, INITIALIZED)
            yield opened
