"""Writes `homes/VERSION/` with this release, and beside it what this release reads from it.

    python -m tests.stored.write_home

Run it for each release that changes a format. Homes that are already there must never change.
"""

import contextlib
import json
import shutil
import tempfile
import time
from datetime import datetime
from pathlib import Path
from unittest import mock

import trio

from ruview_actors import __version__
from ruview_actors.access import edits
from tests.support.frames import bfld_update, edge_vitals, sensing_update
from tests.support.home import Home
from tests.support.upstream import FakeUpstream, until
from tests.vectors.poses import pose

HOMES = Path(__file__).parent / "homes"
WRITTEN = "2027-01-01T12:00:50Z"
AN_HOUR_LATER = "2027-01-01T13:00:00Z"
TOKEN = "rva_only-for-the-stored-home-of-the-tests"
MAC = "aa:bb:cc:dd:ee:ff"
FILES = ("config.toml", "policy.json", "audit.db", "history.db", "vectors.db", "pseudonym.v1.key")
CONFIG = """\
version = 1
time_zone = "Europe/Lisbon"

[nodes.1]
name = "Bed"

[rooms.Bedroom]
nodes = ["Bed"]
kind = "bedroom"

[rooms.Hall]
nodes = ["2"]

[primitives]
night_starts = "22:30"

[history]
record_vitals = true
departure_hold_s = 2
silent_after_s = 4

[[rules]]
name = "Long in bed"
when = "stays"
room = "Bedroom"
for = "14h"

[limits]
rate = 500

[vectors]
path = "vectors.db"
capacity = 1000
"""


@contextlib.contextmanager
def clock_from(moment):
    """Retention goes by the wall clock, so a stored home is whole only near its own date."""
    offset = datetime.fromisoformat(moment).timestamp() - time.time()

    def shifted(real=time.time):
        return real() + offset

    with mock.patch.object(time, "time", shifted):
        yield


def copy_of(source, directory):
    home = Home(directory)
    for name in FILES:
        shutil.copyfile(source / name, directory / name)
    if (clock := source / "clock.json").exists():
        shutil.copy(clock, directory)
    return home


async def contents(home):
    """Everything that the home holds, as an agent gets it."""
    with FakeUpstream() as upstream:
        home.env["RUVIEW_SENSING_SERVER_URL"] = upstream.url
        async with home.open_bridge() as bridge:

            async def ask(tool, **arguments):
                return await bridge.call(tool, arguments, agent="carer")

            def is_old(record):
                return record["timestamp_ms"] < later_ms

            later_ms = datetime.fromisoformat(AN_HOUR_LATER).timestamp() * 1000
            summary = await ask("history.summary", since=WRITTEN, until="2027-01-01T12:05Z")
            stored = {
                "events": [*filter(is_old, (await ask("events.list", limit=200))["events"])],
                "rooms": summary["rooms"],
                "audit": [*filter(is_old, (await ask("policy.audit_log", limit=100))["events"])],
                "poses": (await ask("vector.search_pose", pose=pose(1), k=100))["matches"],
            }
            upstream.send(bfld_update(MAC))
            nodes = bridge.cache.nodes
            stored["pseudonyms"] = await until(lambda: [n for n in nodes if n.startswith("bfld-")])
            return stored


async def live_in(home, upstream):
    async with home.open_bridge() as bridge:

        async def ask(tool, agent="carer", **arguments):
            return await bridge.call(tool, arguments, agent=agent)

        async def for_seconds(seconds, make):
            upstream.stream(make, every_s=0.5)
            await trio.sleep(seconds)

        upstream.send(bfld_update(MAC), sensing_update(2))
        await for_seconds(5, lambda: [edge_vitals(1, presence=False), edge_vitals(2)])
        await for_seconds(3, lambda: [edge_vitals(1), edge_vitals(2, motion=True)])
        upstream.send(edge_vitals(1, fall_detected=True), edge_vitals(2, fall_detected=True))
        await for_seconds(8, lambda: [edge_vitals(1), edge_vitals(2, presence=False)])
        (fall,) = (await ask("events.list", node_id="2", kind="fall"))["events"]
        await ask("events.acknowledge", event_id=fall["event_id"], note="Só tropeçou")
        for seed in (1, 2, 3):
            await ask("vector.store_pose", pose=pose(seed), node_id="Bed")
        await ask("presence.now", agent="visitor", node_id="1")
        await for_seconds(6, lambda: edge_vitals(1))


def main():
    target = HOMES / __version__
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        with clock_from(WRITTEN), FakeUpstream() as upstream:
            home = Home(Path(scratch, "written"))
            home.env["RUVIEW_SENSING_SERVER_URL"] = upstream.url
            home.configure(CONFIG)
            home.grant("carer", "all", "audit")
            home.grant("visitor", "breathing", nodes=["Bed"], for_s=86_400, max_subscription_s=60)
            home.revoke("visitor", "primitives")
            home.edit(lambda document: edits.add_token(document, "carer", TOKEN))
            trio.run(live_in, home, upstream)
        copy_of(home.path, target)
        home.run("backup", target / "backup.zip").check_returncode()
        with clock_from(AN_HOUR_LATER):
            stored = trio.run(contents, copy_of(target, Path(scratch, "read")))
    (target / "contents.json").write_text(json.dumps(stored, indent=1) + "\n", newline="\n")


if __name__ == "__main__":
    main()
