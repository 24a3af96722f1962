"""From a sensor's change to an answer.

The generator plays Home Assistant with 200 motion sensors in 20 rooms. It sends one change, then
calls `presence.now` until the answer shows it.
"""

from collections.abc import Iterator

import attrs

from bench.clients import Call, compact, fields, tool
from bench.harness import Bench
from bench.load import Group
from bench.results import Row, under
from bench.upstream import Upstream

NAMES = [f"motion{number}" for number in range(200)]
_ROOM_SIZE = 10
_STATE = {"lc": 1_800_000_000.25, "c": "01JGJ4V8Q0Z6X3M5N7P9R1T2W4"}


def run(bench: Bench) -> Iterator[Row]:
    hass = Upstream.listen(bench.generator, {"/api/websocket": _greeting()})
    changes = [_change(hass, name, on) for on in (True, False) for name in NAMES]
    for condition, others_per_s in (("", 0), (", beside 5,000 calls/s", 5000)):
        with bench.serving(config=_config(hass)) as server:
            server.wait_for(tool("presence.now", fields(sensed_now=False), node_id=NAMES[-1]))
            clients = server.clients(64)
            groups = [Group(clients[:1], [changes], per_s=97)]
            if others_per_s:
                calls = server.installation.fleet.presence_calls()
                groups.append(Group(clients, [calls], per_s=others_per_s))
            timing = bench.load_together(groups, 4)[0]
            measure = f"A change among 200 entities, sent to readable{condition}: median"
            yield Row(measure, timing.median_ms, "ms", under(2), timing.tail)


def _config(hass: Upstream) -> str:
    tables = [f'[home_assistant]\nurl = "{hass.url}"\ntoken = "any"']
    tables += [f'[sensors.{n}]\nentity = "binary_sensor.{n}"\nkind = "motion"' for n in NAMES]
    tables += [
        f"[rooms.room{first}]\nnodes = {compact(NAMES[first : first + _ROOM_SIZE])}"
        for first in range(0, len(NAMES), _ROOM_SIZE)
    ]
    return "\n".join(tables)


def _greeting() -> str:
    off = {"s": "off", "a": {"device_class": "motion"}, **_STATE}
    snapshot = {f"binary_sensor.{name}": off for name in NAMES}
    messages = [
        {"type": "auth_required"},
        {"type": "auth_ok"},
        {"id": 1, "type": "result", "success": True},
        {"id": 1, "type": "event", "event": {"a": snapshot}},
    ]
    return "\n".join(map(compact, messages))


def _change(hass: Upstream, name: str, on: bool) -> Call:
    change = {f"binary_sensor.{name}": {"+": {"s": "on" if on else "off", **_STATE}}}
    frame = compact({"id": 1, "type": "event", "event": {"c": change}})
    (shows,) = fields(sensed_now=on)
    call = tool("presence.now", fields(node_id=name), node_id=name)
    return attrs.evolve(call, change=hass.change([frame], shows))
