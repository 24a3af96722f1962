"""The sensing servers that the generator plays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import attrs

from bench import frames
from bench.clients import Call, Change, compact, fields, tool
from bench.load import Generator


@attrs.frozen
class Fleet:
    nodes: int = 3  # on each server, numbered from 1
    servers: int = 1
    csi_per_s: float = 10  # packets from each node
    vitals_per_s: float = 1

    @property
    def numbers(self) -> range:
        return range(1, self.nodes + 1)

    @property
    def server_names(self) -> list[str]:
        """The first is the unnamed server."""
        return ["", *(f"site{number}" for number in range(1, self.servers))]

    @property
    def ids(self) -> dict[str, int]:
        """Each node's number by its id."""
        pairs = ((name, number) for name in self.server_names for number in self.numbers)
        return {f"{name}.{number}".lstrip("."): number for name, number in pairs}

    def presence_calls(self, **arguments: object) -> list[Call]:
        """`presence.now` for each node, with its right answer."""
        return [
            tool(
                "presence.now",
                fields(ok=True, node_id=node_id, present=frames.is_occupied(number)),
                node_id=node_id,
                **arguments,
            )
            for node_id, number in self.ids.items()
        ]

    def rooms(self, nodes_each: int) -> str:
        """TOML that puts the nodes in rooms."""
        ids = [*self.ids]
        return "\n".join(
            f"[rooms.room{first}]\nnodes = {compact(ids[first : first + nodes_each])}"
            for first in range(0, len(ids), nodes_each)
        )

    def streams(self) -> list[dict[str, Any]]:
        senders = [*self.numbers] * max(1, 12 // self.nodes)  # so that a lone node's frames vary
        csi = [[frames.sensing_update(node, self.numbers)] for node in senders]
        vitals = [
            [frames.edge_vitals(node), frames.sensing_update(node, self.numbers, csi=False)]
            for node in senders
        ]
        return [
            {"packets": packets, "per_s": per_s * self.nodes}
            for packets, per_s in ((csi, self.csi_per_s), (vitals, self.vitals_per_s))
            if per_s
        ]


@attrs.frozen
class Upstream:
    """One sensing server."""

    generator: Generator
    handle: int
    url: str

    @classmethod
    def listen(cls, generator: Generator, routes: dict[str, str]) -> "Upstream":
        opened = generator.ask("listen", routes=routes)
        return cls(generator, opened["server"], f"http://127.0.0.1:{opened['port']}")

    def burst(self, packets: Sequence[Sequence[str]], count: int) -> None:
        self.generator.ask("burst", server=self.handle, packets=packets, count=count)

    def change(self, packet: Sequence[str], shows: str) -> Change:
        return Change(self.handle, packet, shows)


def feed(upstreams: Sequence[Upstream], streams: Sequence[dict[str, Any]]) -> None:
    """Replace what the servers send."""
    handles = [upstream.handle for upstream in upstreams]
    upstreams[0].generator.ask("feed", servers=handles, streams=streams)


@contextmanager
def playing(generator: Generator, fleet: Fleet) -> Iterator[dict[str, Upstream]]:
    """The fleet's servers by name, sending for the length of the block."""
    routes = frames.rest_routes(fleet.numbers)
    upstreams = {name: Upstream.listen(generator, routes) for name in fleet.server_names}
    feed([*upstreams.values()], fleet.streams())
    try:
        yield upstreams
    finally:
        feed([*upstreams.values()], [])
