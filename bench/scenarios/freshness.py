"""From frame to answer.

The generator sends a frame with a new breathing rate, then calls `vitals.get_breathing` until the
answer shows it. In the last rows every counted call sees a value that no call has seen, so no
encoded answer can be reused, and each also pays for the ingest of one frame.
"""

from collections.abc import Iterator

import attrs

from bench.clients import Call
from bench.frames import is_occupied
from bench.harness import Bench
from bench.load import Group
from bench.probes import RATES, csi_packet, probe, probe_cycle, settle, vitals_packet
from bench.product import Server
from bench.results import Row, figure, under


def run(bench: Bench) -> Iterator[Row]:
    with bench.serving(probe=True) as server:
        clients = server.clients(64)
        others = Group(clients, [server.installation.fleet.presence_calls()], per_s=5000)
        for name, packet, node in (
            ("`edge_vitals`", vitals_packet, 1),
            ("`sensing_update` of 15 KB", csi_packet, 5),
        ):
            for condition, beside in (("", []), (", beside 5,000 calls/s", [others])):
                watcher = Group(clients[:1], [probe_cycle(server, packet, node)], per_s=97)
                timing = bench.load_together([watcher, *beside], 2)[0]
                measure = f"{name} sent to readable{condition}: median"
                yield Row(measure, timing.median_ms, "ms", under(1), timing.tail)

        nodes = [node for node in range(10, 256) if is_occupied(node)]
        scripts = [_one_step_ahead(server, nodes[2 * n : 2 * n + 2]) for n in range(len(clients))]
        for name, per_s in (("closed loop", None), ("5,000 calls/s", 5000)):
            settle(server, [call for opening, _ in scripts for call in opening])
            timing = bench.load(Group(clients, [script for _, script in scripts], per_s), 2)
            early = f"{figure(timing.repeats, '')} early calls for each, not counted"
            if per_s:
                note = f"{timing.tail}; {early}"
                yield Row(f"All new data, {name}: median", timing.median_ms, "ms", under(1), note)
            else:
                yield Row(f"All new data, {name}", timing.per_s, "calls/s", note=early)


def _one_step_ahead(server: Server, pair: list[int]) -> tuple[list[Call], list[Call]]:
    """Probes to start from, and a script in which each call goes with the next one's frame."""
    probes = [probe(server, vitals_packet, node, rate) for rate in RATES for node in pair]
    script = [
        attrs.evolve(call, change=attrs.evolve(call.change, packet=following.change.packet))
        for call, following in zip(probes, [*probes[1:], probes[0]], strict=True)
        if call.change and following.change
    ]
    return [probes[-1], probes[0]], script
