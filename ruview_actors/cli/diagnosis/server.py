"""Can a sensing server be reached, and if not, why?"""

from collections.abc import Sequence
from urllib.parse import urlsplit

import trio

from ruview_actors.cli.diagnosis.findings import Finding, LinkCheck
from ruview_actors.cli.diagnosis.stream import Sample
from ruview_actors.network.failures import LinkError
from ruview_actors.network.http import open_http_client
from ruview_actors.sensing.links import rest
from ruview_actors.sensing.links.websocket import open_messages
from ruview_actors.settings.addresses import LOOPBACK_HOSTS, host_and_port
from ruview_actors.settings.endpoints import Server

_PORTS = "RuView's Docker image serves on port 3000, and its binary on 8080."
_WEBSOCKET_ONLY = 426  # as from the Python server, which has no list of nodes on any port


async def check_server(server: Server, seconds: float, other_ports: Sequence[int]) -> LinkCheck:
    subject = f"server {server.name}".strip()
    check = LinkCheck(server.name)
    sample, url = Sample(check), None
    try:
        url = await rest.locate(server)
        async with open_messages(url, server.token) as messages:
            check.reached = True
            check.findings.append(Finding("ok", "server_reached", subject, f"{url} is connected"))
            with trio.move_on_after(seconds):
                async for message in messages:
                    sample.add(message)
    except LinkError as error:
        if server.optional and url is None:
            message = "no RuView server was found, and config.toml names none of its nodes"
            check.findings.append(Finding("ok", "server_unused", subject, message))
            return check
        if not check.reached or url is None:
            check.findings.append(await _why_not(server, subject, url, error, other_ports))
            return check
        fix = "Look at RuView's log, and at the timeouts of any proxy in between."
        message = f"the stream broke off: {error}"
        check.findings.append(Finding("problem", "stream_broken", subject, message, fix))
    check.findings += await _check_rest(server, subject, url)
    check.live, check.simulating = sample.live, sample.simulated > 0
    check.findings += sample.findings(subject.replace("server", "stream", 1), seconds)
    return check


async def _why_not(
    server: Server, subject: str, url: str | None, error: LinkError, other_ports: Sequence[int]
) -> Finding:
    def problem(code: str, message: str, fix: str) -> Finding:
        return Finding("problem", code, subject, message, fix)

    setting = f"url in [servers.{server.name}]" if server.name else "RUVIEW_SENSING_SERVER_URL"
    if url is None:
        return problem(
            "server_not_found",
            f"nothing answers as RuView at {' or '.join(server.urls)}",
            f"Start RuView, or set {setting} to its address. {_PORTS} "
            "To try this program without it: ruview-actors serve --demo",
        )
    parts = urlsplit(url)
    host = parts.hostname or ""
    if error.status in (401, 403):
        cause = "refused the token" if server.token else "needs a token"
        return problem("token_refused", f"{url} {cause} ({error.status})", _token_fix(server))
    if error.status == 421:
        return problem(
            "host_refused",
            f"{url} does not accept being called {host} (421)",
            f"Start RuView with --allowed-host {host}, or with SENSING_ALLOWED_HOSTS={host}.",
        )
    others = [f"http://{host_and_port(host, port)}" for port in other_ports]
    if parts.scheme == "https" and parts.port:  # RuView itself has no TLS
        others.insert(0, f"http://{parts.netloc}")
    if found := await _answering([other for other in others if other != url]):
        message = f"{url} fails ({error}), but RuView answers at {found}"
        return problem("wrong_address", message, f"Set {setting} to {found}. {_PORTS}")
    fix = f"Start RuView, or correct {setting}. {_PORTS}"
    if host not in LOOPBACK_HOSTS:
        fix += " The binary takes other machines only with --bind-addr 0.0.0.0."
    return problem("server_unreachable", f"{url} fails: {error}", fix)


async def _answering(urls: Sequence[str]) -> str | None:
    """No token goes to these, as whatever listens there may not be RuView."""
    async with open_http_client(rest.TIMEOUT_S) as client:
        for url in urls:
            try:
                await rest.fetch_health(client, url)
            except LinkError as error:
                if error.status != 421:  # its Host check, which is the next thing to fix
                    continue
            return url
    return None


async def _check_rest(server: Server, subject: str, url: str) -> list[Finding]:
    async with open_http_client(rest.TIMEOUT_S) as client:
        try:
            await rest.fetch_nodes(client, url, server.token)
        except LinkError as error:
            if error.status == _WEBSOCKET_ONLY:
                return []
            fix = f"Use the main port, not the stream-only 3001 or 8765. {_PORTS}"
            if error.status in (401, 403):
                fix = _token_fix(server)
            message = f"its list of nodes cannot be read, so node.status says less: {error}"
            return [Finding("warning", "rest_unavailable", subject, message, fix)]
    return []


def _token_fix(server: Server) -> str:
    setting = f"token in [servers.{server.name}]" if server.name else "RUVIEW_API_TOKEN"
    return f"Set {setting} to the RUVIEW_API_TOKEN that RuView was started with."
