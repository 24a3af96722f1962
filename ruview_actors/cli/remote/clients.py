"""How each MCP client is told about a server."""

import json
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence

import attrs

SERVER_NAME = "ruview"


@attrs.frozen
class Launch:
    command: Sequence[str]
    env: Mapping[str, str]


@attrs.frozen
class Address:
    url: str
    token: str | None = attrs.field(repr=False)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}


Entry = Launch | Address


def shell_line(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def claude_command(entry: Entry) -> str:
    # --env and --header take any number of values, so nothing of ours may follow them bare.
    words = ["claude", "mcp", "add", "--scope", "user"]
    if isinstance(entry, Address):
        words += ["--transport", "http", SERVER_NAME, entry.url]
        for name, value in entry.headers.items():
            words += ["--header", f"{name}: {value}"]
        return shell_line(words)
    words.append(SERVER_NAME)
    for name, value in entry.env.items():
        words += ["--env", f"{name}={value}"]
    return shell_line([*words, "--", *entry.command])


def _fields(entry: Entry, headers_key: str = "headers", url_key: str = "url") -> dict[str, object]:
    if isinstance(entry, Address):
        return {url_key: entry.url, **({headers_key: entry.headers} if entry.token else {})}
    return {"command": entry.command[0], "args": entry.command[1:], "env": entry.env}


def _json(section: str, *, typed: bool, url_key: str = "url") -> Callable[[Entry], str]:
    def render(entry: Entry) -> str:
        kind = {"type": "http" if isinstance(entry, Address) else "stdio"} if typed else {}
        return json.dumps(
            {section: {SERVER_NAME: kind | _fields(entry, url_key=url_key)}}, indent=2
        )

    return render


def _toml(entry: Entry) -> str:
    def spelled(value: object) -> str:
        if isinstance(value, Mapping):
            return "{ " + ", ".join(f"{key} = {spelled(v)}" for key, v in value.items()) + " }"
        # JSON's strings and arrays are TOML's too, but for surrogate pairs and a bare DEL.
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

    fields = _fields(entry, "http_headers").items()
    return "\n".join([f"[mcp_servers.{SERVER_NAME}]", *(f"{k} = {spelled(v)}" for k, v in fields)])


@attrs.frozen
class Client:
    config: Callable[[Entry], str]
    advice: str  # what to do with the output
    speaks_http: bool = True


CLIENTS = {
    "claude-code": Client(_json("mcpServers", typed=True), "Run this, then `claude mcp list`."),
    "claude-desktop": Client(
        _json("mcpServers", typed=False),
        "Merge this into claude_desktop_config.json (Settings > Developer > Edit Config), "
        "and restart Claude Desktop.",
        speaks_http=False,
    ),
    "cursor": Client(_json("mcpServers", typed=False), "Merge this into ~/.cursor/mcp.json."),
    "vscode": Client(
        _json("servers", typed=True),
        "Merge this into the mcp.json that the command `MCP: Open User Configuration` opens.",
    ),
    "gemini-cli": Client(
        _json("mcpServers", typed=False, url_key="httpUrl"),
        "Merge this into ~/.gemini/settings.json.",
    ),
    "codex": Client(_toml, "Add this to ~/.codex/config.toml."),
}
