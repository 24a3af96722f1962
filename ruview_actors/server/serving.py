"""Runs a bridge behind the HTTP transport."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ruview_actors.access.policy_file import read_policy
from ruview_actors.bridge import Bridge, open_bridge
from ruview_actors.model.errors import SetupError
from ruview_actors.server.dashboard.routes import dashboard_routes
from ruview_actors.server.http.admission import Admission, is_exposed
from ruview_actors.server.http.legacy_sse import LegacySse
from ruview_actors.server.http.listening import bind, connection_capacity, tls_context
from ruview_actors.server.http.monitoring import monitoring_routes
from ruview_actors.server.http.server import HttpTransport
from ruview_actors.server.http.site import Site
from ruview_actors.server.http.streamable import streamable_routes
from ruview_actors.server.local import local_door
from ruview_actors.server.protocol.core import Core
from ruview_actors.settings.endpoints import host_and_port, local_host
from ruview_actors.settings.resolved import Settings
from supervisors import Child


@asynccontextmanager
async def open_server(settings: Settings) -> AsyncIterator[tuple[Bridge, str]]:
    """Yields the bridge and its base URL. Raises SetupError."""
    http = settings.config.http
    if exposed := is_exposed(http):
        _require_a_token(settings)
    tls = tls_context(http)
    with bind(http) as listener:
        port = listener.getsockname()[1]

        def transport(bridge: Bridge) -> Child:
            core = Core(bridge)
            routes = {
                **streamable_routes(core),
                **monitoring_routes(bridge),
                **dashboard_routes(bridge.gate),
            }
            if http.legacy_sse:
                routes.update(LegacySse(core).routes())
            site = Site(routes, Admission(http, port), bridge.policy)
            capacity = connection_capacity(settings.config.limits.connections)
            return HttpTransport(listener, site, capacity, tls, bridge.started).child()

        address = host_and_port(local_host(http.host), port)
        async with open_bridge(
            settings, transport=transport, door=local_door, exposed=exposed
        ) as bridge:
            yield bridge, f"{'https' if tls else 'http'}://{address}"


def _require_a_token(settings: Settings) -> None:
    if settings.bearer_token:
        return
    if not any(agent.tokens for agent in read_policy(settings.home.policy_file).agents.values()):
        raise SetupError(
            "other machines could reach this server (--host or RUVIEW_ALLOWED_HOSTS), and no "
            "token exists. Run `ruview-actors token create AGENT`, or set RUVIEW_BEARER_TOKEN."
        )
