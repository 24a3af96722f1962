"""Every cache read, over varied nodes and arguments, with the answers that the frames imply."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from bench.clients import Call, compact, fields, in_text, tool
from bench.frames import breathing_bpm, heart_bpm, is_occupied
from bench.harness import Bench
from bench.load import Group
from bench.product import Server
from bench.results import Row, at_least, figure, under
from bench.upstream import Fleet

_PRIMITIVES = ("room_active", "no_movement", "someone_sleeping", "fall_risk_elevated")
_VITALS = ("breathing", "heart_rate", "all")

Expect = Callable[[int], Sequence[str]]  # a node's number -> what its answer holds


def resource(path: str, expect: Sequence[str]) -> Call:
    return Call("resources/read", {"uri": f"ruview://{path}"}, in_text(expect))


def _breathing(number: int) -> tuple[str, ...]:
    return fields(
        ok=True, breathing_rate_bpm=breathing_bpm(number) if is_occupied(number) else None
    )


def _heart(number: int) -> tuple[str, ...]:
    return fields(ok=True, heartrate_bpm=heart_bpm(number) if is_occupied(number) else None)


def _skeleton(number: int) -> tuple[str, ...]:
    return fields(ok=True, name="right_ankle") if is_occupied(number) else fields(ok=True)


def _nothing_more(number: int) -> tuple[str, ...]:
    return ()


def reads(fleet: Fleet) -> dict[str, list[Call]]:
    nodes = fleet.ids.items()
    last_node = fields(node_id=[*fleet.ids][-1])

    def by_node(name: str, expect: Expect, **arguments: object) -> list[Call]:
        return [
            tool(name, (*fields(node_id=node), *expect(number)), node_id=node, **arguments)
            for node, number in nodes
        ]

    def with_ages(name: str, expect: Expect) -> list[Call]:
        return by_node(name, expect) + by_node(name, expect, max_age_ms=30_000)

    def node_resource(leaf: str, expect: Expect) -> list[Call]:
        return [
            resource(f"nodes/{node}/{leaf}", (*fields(node_id=node), *expect(number)))
            for node, number in nodes
        ]

    allowed = fields(allowed=True)
    return {
        "presence.now": fleet.presence_calls(),
        "presence.now, every node": [tool("presence.now", last_node)],
        "vitals.get_breathing": with_ages("vitals.get_breathing", _breathing),
        "vitals.get_breathing, window": [
            call
            for window_s in (10, 30, 60)
            for call in by_node("vitals.get_breathing", _breathing, window_s=window_s)
        ],
        "vitals.get_heart_rate": with_ages("vitals.get_heart_rate", _heart),
        "vitals.get_all": with_ages("vitals.get_all", _heart),
        "pose.latest": with_ages("pose.latest", _skeleton),
        "primitives.get": [
            tool(
                "primitives.get", fields(node_id=node, primitive=name), node_id=node, primitive=name
            )
            for name in _PRIMITIVES
            for node in fleet.ids
        ],
        "primitives.list_active": by_node("primitives.list_active", lambda _: ['"unavailable":']),
        "node.list": [tool("node.list", last_node)],
        "node.status": by_node("node.status", _nothing_more),
        "home.status": [tool("home.status", ['"rooms":['])],
        "policy.can_access_vitals": [
            tool("policy.can_access_vitals", allowed, node_id=node, vital=vital)
            for vital in _VITALS
            for node in fleet.ids
        ],
        "policy.can_query_presence": [
            tool("policy.can_query_presence", allowed, scope="node", node_id=node)
            for node in fleet.ids
        ],
        "ruview://nodes": [resource("nodes", last_node)],
        "ruview://nodes/N/config": node_resource("config", _nothing_more),
        "ruview://nodes/N/vitals/latest": node_resource("vitals/latest", _heart),
        "ruview://nodes/N/pose/latest": node_resource("pose/latest", _skeleton),
        "ruview://primitives/schema": [resource("primitives/schema", _PRIMITIVES)],
        "ruview://fleet/topology": [resource("fleet/topology", [[*fleet.ids][-1]])],
        "tools/list": [Call("tools/list", expect=fields(name="ruview_presence_now"))],
    }


def measure_reads(
    bench: Bench, server: Server, named: Mapping[str, Sequence[Call]]
) -> Iterator[Row]:
    """Each read's latency, and its rate beside that of `presence.now` just before."""
    clients = server.clients(64)
    presence = Group(clients, [server.installation.fleet.presence_calls()])
    for name, calls in named.items():
        server.wait_for(*calls)
        size = len(compact(server.client.result(calls[0])))
        paced = bench.load(Group(clients, [calls], per_s=5000), 1, warmup_s=0.1)
        yield Row(f"`{name}`: median", paced.median_ms, "ms", under(1), paced.tail)
        baseline = bench.load(presence, 0.5, warmup_s=0.1).per_s
        rate = bench.load(Group(clients, [calls]), 0.7, warmup_s=0.1).per_s
        note = f"{figure(rate, 'calls/s')}; result of {size:,} bytes"
        target = at_least(0.5 if size < 1000 else 0.4)
        yield Row(f"`{name}`: rate", rate / baseline, "x", target, note)
