"""What operators poll: /healthz, /readyz and /metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Literal

import attrs
import trio

from ruview_actors.access.authority import Denial
from ruview_actors.access.policy import UNCONFIRMED
from ruview_actors.access.rules import Identity
from ruview_actors.access.scopes import DEFAULT_SCOPES
from ruview_actors.bridge import Bridge
from ruview_actors.model.errors import Refusal
from ruview_actors.model.readings import LinkState
from ruview_actors.server.http.connection import Connection, Later
from ruview_actors.server.http.responses import problem, response
from ruview_actors.server.http.site import Public, Routes
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, tool
from ruview_actors.tools.gate.usage import BUCKET_BOUNDS_S
from ruview_actors.tools.reading import NoArguments
from supervisors import Snapshot

if TYPE_CHECKING:
    from prometheus_client import Metric

_HEALTHY = response(200, b'{"status":"ok"}')
_UNHEALTHY = response(503, b'{"status":"unavailable"}')
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
_RECEIVED = {"frames": "websocket", "mqtt_messages": "mqtt"}
_DROPPED = (
    "repeats",
    "offline",
    "ignored",
    "malformed",
    "distrusted",
    "coalesced",
    "over_node_limit",
)


def monitoring_routes(bridge: Bridge) -> Routes:
    gate = bridge.gate
    # Scrapes take turns, so that they cannot use up the threads that policy and audit need.
    one_at_a_time = trio.CapacityLimiter(1)
    question = gate.question(_metrics, {})

    def health() -> bytes:
        """With no policy, nothing is answered. A restart cannot bring a lost database back, and
        would lose the incidents that wait for it.
        """
        cause = bridge.policy.rules.problem
        return _HEALTHY if cause is None or cause.startswith(UNCONFIRMED) else _UNHEALTHY

    def readiness() -> bytes:
        return _UNHEALTHY if bridge.readiness.problems() else _HEALTHY

    def scrape(who: Identity, body: bytes) -> bytes | Later:
        try:
            call = gate.receive(question, who, None)
        except Refusal as refusal:
            return problem(429, refusal.message)
        return partial(render, _metrics.handler(call, question.arguments, bridge=bridge))

    async def render(figures: _Figures, connection: Connection) -> bytes:
        text = await trio.to_thread.run_sync(figures.text, limiter=one_at_a_time)
        return response(200, text, _TEXT_FORMAT)

    return {
        ("GET", "/healthz"): Public(health),
        ("GET", "/readyz"): Public(readiness),
        ("GET", "/metrics"): lambda head, who: partial(scrape, who),
    }


@attrs.frozen
class _Family:
    kind: Literal["counter", "gauge"]
    name: str
    help: str
    label: str | None
    values: Mapping[str, float]


def _gauge(name: str, help: str, value: float) -> _Family:
    return _Family("gauge", name, help, None, {"": value})


@attrs.frozen(eq=False)  # a registry hashes its collectors
class _Figures:
    """A copy made on the loop, for a thread to format."""

    families: list[_Family]
    # By operation and outcome: the calls in each bucket, and their seconds.
    calls: Mapping[tuple[str, str], tuple[list[int], float]]

    def text(self) -> bytes:
        """Blocks, the first time for an import."""
        from prometheus_client import CollectorRegistry, generate_latest

        registry = CollectorRegistry()
        registry.register(self)
        return generate_latest(registry)

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client import core

        kinds = {"counter": core.CounterMetricFamily, "gauge": core.GaugeMetricFamily}
        for family in self.families:
            labels = [family.label] if family.label else []
            metric = kinds[family.kind](f"ruview_{family.name}", family.help, labels=labels)
            for label, value in family.values.items():
                metric.add_metric([label], value)
            yield metric
        latency = core.HistogramMetricFamily(
            "ruview_call_duration_seconds",
            "Time in the gate and the handler, without a long poll's wait.",
            labels=["operation", "outcome"],
        )
        bounds = [*map(str, BUCKET_BOUNDS_S), "+Inf"]
        for key, (counts, seconds) in self.calls.items():
            latency.add_metric(key, list(zip(bounds, accumulate(counts), strict=True)), seconds)
        yield latency


@tool("metrics", "Metrics", reach=Reach.CALLER)
def _metrics(call: Call, _: NoArguments, *, bridge: Bridge) -> _Figures:
    """Traffic follows life in the home: MQTT carries no rates from an empty room, and agents
    call when something happens. So it goes only to a caller who could ask for that outright.
    """
    tree = bridge.tree.snapshot()
    denial = _traffic_denial(call)
    call.record(None, denial)
    families = [
        *_process(bridge, tree),
        _gauge("traffic_withheld", "1 if calls, frames and drops are left out.", bool(denial)),
    ]
    if denial:
        return _Figures(families, {})
    tallies = bridge.gate.usage.tallies
    return _Figures(
        [*families, *_traffic(bridge, tree)],
        {key: (list(tally.counts), tally.total_s) for key, tally in tallies.items()},
    )


def _traffic_denial(call: Call) -> Denial | None:
    authority = call.authority
    if denial := authority.deny(call.who, DEFAULT_SCOPES, None):
        return denial
    if call.granted(*DEFAULT_SCOPES).is_all:
        return None
    return Denial("not granted for every node", "")


def _process(bridge: Bridge, tree: Snapshot) -> Iterator[_Family]:
    restarts = {branch.name: 0 for branch in tree.children} | bridge.gate.usage.restarts
    yield _Family("counter", "restarts", "Crashes of supervised actors.", "branch", restarts)
    usable = {
        "policy": bridge.policy.rules.problem is None,
        "audit": bridge.audit.failure is None,
        "history": bridge.history.writer.problem is None,
    }
    yield _Family("gauge", "storage_up", "0 if the file cannot be used.", "file", usable)
    yield _gauge("on_duty", "1 if it records and alerts.", bridge.history.writer.lease.is_held)
    yield _gauge("config_followed", "0 if an edit is not in force.", not bridge.config.problem)
    sessions = bridge.sessions
    yield _gauge("sessions", "Open sessions.", len(sessions))
    yield _gauge("streams", "Open streams and waiting calls.", sessions.streams.used)
    yield _gauge("subscriptions", "Live subscriptions.", bridge.subscriptions.quota.used)


def _traffic(bridge: Bridge, tree: Snapshot) -> Iterator[_Family]:
    counts = bridge.cache.counts
    received = {source: counts[key] for key, source in _RECEIVED.items()}
    yield _Family("counter", "frames", "Messages from upstream.", "source", received)
    dropped = {reason: counts[reason] for reason in _DROPPED}
    yield _Family("counter", "frames_dropped", "Messages or readings not used.", "reason", dropped)
    yield _Family("counter", "disconnects", "Links lost.", None, {"": counts["disconnects"]})
    states = Counter(
        link.state
        for link in bridge.cache.upstreams.values()
        if not (link.optional and link.state is LinkState.CONNECTING)
    )
    links = {state.value: states[state] for state in LinkState}
    yield _Family("gauge", "links", "Links to servers and brokers.", "state", links)
    # By top-level branch, since the names below it hold node ids.
    actors = {branch.name: list(_actors(branch)) for branch in tree.children}
    depths = {name: sum(actor.depth for actor in own) for name, own in actors.items()}
    yield _Family("gauge", "mailbox_depth", "Messages waiting for actors.", "branch", depths)
    drops = {name: sum(actor.dropped for actor in own) for name, own in actors.items()}
    yield _Family("counter", "mailbox_dropped", "Messages that no actor read.", "branch", drops)


def _actors(snapshot: Snapshot) -> Iterator[Snapshot]:
    yield snapshot
    for child in snapshot.children:
        yield from _actors(child)
