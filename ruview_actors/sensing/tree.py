"""The sensing branch of the supervision tree."""

from collections.abc import Callable

from ruview_actors.access.policy import Policy
from ruview_actors.duty.clock import Clock
from ruview_actors.sensing.cache import Cache
from ruview_actors.sensing.ingest.router import Router
from ruview_actors.sensing.links.broker import BrokerLink
from ruview_actors.sensing.links.home_assistant import HomeAssistantLink
from ruview_actors.sensing.links.server import ServerLink
from ruview_actors.sensing.links.simulator import SimulatorDetector
from ruview_actors.settings.resolved import Settings
from supervisors import Backoff, Child, Supervisor

# Short enough that a part which cannot start still ends the process within a few seconds.
RESTART_BACKOFF = Backoff(0.005, 0.2)


def sensing_tree(
    settings: Settings,
    cache: Cache,
    policy: Policy,
    clock: Clock,
    unwatched_since_ms: Callable[[], int | None],
) -> Supervisor:
    """Starts without waiting for any upstream. Links stop first, so ingest drains."""
    router = Router(settings, cache, policy, clock)
    detectors = {server.name: SimulatorDetector() for server in settings.servers}
    links = []
    for server in settings.servers:
        detector = detectors[server.name]
        link = ServerLink(server, router, cache, detector, has_rest=not settings.demo)
        links.append(Child(_name("server", server.name), link.run))
    for broker in settings.brokers:
        limits = settings.config.primitives
        feed = BrokerLink(broker, router, cache, detectors.get(broker.server), limits)
        links.append(Child(_name("broker", broker.name), feed.run))
    if settings.config.home_assistant.url:
        sensors = HomeAssistantLink(settings, router, cache, policy, unwatched_since_ms)
        links.append(Child("home_assistant", sensors.run))
    return Supervisor(
        "sensing",
        [router.supervisor, Child("falls", router.see_falls_through), *links],
        max_restarts=10 + len(links),
        backoff=RESTART_BACKOFF,
    )


def _name(kind: str, name: str) -> str:
    return f"{kind}:{name}" if name else kind
