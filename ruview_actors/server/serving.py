"""Runs a bridge behind the HTTP transport."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from ruview_actors.access.policy_file import read_policy
from ruview_actors.bridge import Bridge, open_bridge
from ruview_actors.model.errors import SetupError
from ruview_actors.server.dashboard.routes import dashboard_routes
from ruview_actors.server.http.acknowledging import acknowledging_routes
from ruview_actors.server.http.admission import Admission, is_exposed, no_registration
from ruview_actors.server.http.legacy_sse import LegacySse
from ruview_actors.server.http.listening import bind, connection_capacity, tls_context
from ruview_actors.server.http.monitoring import monitoring_routes
from ruview_actors.server.http.server import HttpTransport
from ruview_actors.server.http.site import Authenticator, Public, Routes, Site, by_token
from ruview_actors.server.http.streamable import streamable_routes
from ruview_actors.server.local import local_port
from ruview_actors.server.protocol.core import Core
from ruview_actors.settings.addresses import host_and_port, local_host
from ruview_actors.settings.resolved import Settings
from supervisors import Child


@asynccontextmanager
async def open_server(settings: Settings) -> AsyncIterator[tuple[Bridge, str]]:
    """Yields the bridge and its base URL. Raises SetupError."""
    http = settings.config.http
    # Signing in, and the links in alerts, are of use before any token exists.
    if (exposed := is_exposed(http)) and not (http.oauth or http.public_url):
        _require_a_token(settings)
    tls = tls_context(http)
    async with AsyncExitStack() as stack:
        entrance: Callable[[Bridge], tuple[Authenticator, Routes]] = _tokens_only
        if http.oauth:
            from ruview_actors.server.oauth.endpoints import open_oauth

            entrance = await stack.enter_async_context(open_oauth(settings))
        listener = stack.enter_context(bind(http))
        port = listener.getsockname()[1]

        def transport(bridge: Bridge) -> Child:
            core = Core(bridge)
            authenticator, sign_in_routes = entrance(bridge)
            routes = {
                **sign_in_routes,
                **streamable_routes(core),
                **monitoring_routes(bridge),
                **acknowledging_routes(bridge),
                **dashboard_routes(bridge.gate),
            }
            if http.legacy_sse:
                routes.update(LegacySse(core).routes())
            site = Site(routes, Admission(http, port), bridge.policy, bridge.audit, authenticator)
            capacity = connection_capacity(settings.config.limits.connections)
            return HttpTransport(listener, site, capacity, tls, bridge.started).child()

        address = host_and_port(local_host(http.host), port)
        async with open_bridge(
            settings, transport=transport, local_port=local_port, exposed=exposed
        ) as bridge:
            yield bridge, f"{'https' if tls else 'http'}://{address}"


def _tokens_only(bridge: Bridge) -> tuple[Authenticator, Routes]:
    return by_token, {("POST", "/register"): Public(no_registration)}


def _require_a_token(settings: Settings) -> None:
    if settings.bearer_token:
        return
    try:
        document = read_policy(settings.home)
    except SetupError:
        if settings.home.config_url:
            return  # falls must alert while the database is lost, and agents are denied
        raise
    if not any(agent.tokens for agent in document.agents.values()):
        raise SetupError(
            "other machines could reach this server (--host or RUVIEW_ALLOWED_HOSTS), and no "
            "token exists. Run `ruview-actors token create AGENT`, or set RUVIEW_BEARER_TOKEN."
        )
