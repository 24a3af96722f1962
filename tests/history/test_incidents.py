"""Incidents other than falls, from the household's output to the answer and the alert."""

import pytest

from ruview_actors.household.reports import Output
from ruview_actors.model.events import Event, EventKind
from ruview_actors.model.times import DAY_MS, now_ms
from tests.support.rig import grant_all, open_rig


def give(rig, kind, event_id, before=None, **details):
    details.setdefault("timestamp_ms", now_ms())
    event = Event(
        event_id=event_id,
        kind=EventKind(kind),
        node_id="1",
        node_ids=("1",),
        room="1",
        simulated=False,
        **details,
    )
    output = Output()
    output.events.append((before, event))
    rig.history.writer.backlog.add(output, {})
    return event


@pytest.mark.usefixtures("on_both")
async def test_each_is_stored_once_and_stays_open_until_acknowledged(tmp_path, wall):
    grant_all(tmp_path)
    async with open_rig(tmp_path, wall) as rig:
        silence = give(rig, "inactivity", "a", message="No movement since 08:12")
        give(rig, "rule", "b", rule="Not up")
        give(rig, "rule", "c", rule="Long in the bathroom")
        await rig.settle()
        give(rig, "rule", "as another process saw it", rule="Not up")
        give(rig, "rule", "d", rule="Not up", timestamp_ms=now_ms() + DAY_MS)
        give(rig, "inactivity", "a", before=silence, movement_resumed=True)
        await rig.settle()
        await rig.call("events.acknowledge", {"event_id": "c"})
        status = await rig.call("home.status", {})
        listed = await rig.call("events.list", {"open_only": True})
    assert [event["event_id"] for event in listed["events"]] == ["a", "b", "d"]
    assert status["open_events"] == listed["events"][::-1]
    first = listed["events"][0]
    assert (first["message"], first["movement_resumed"]) == (silence.message, True)


@pytest.mark.usefixtures("on_both")
async def test_retention_spares_open_incidents(tmp_path, wall):
    grant_all(tmp_path)
    async with open_rig(tmp_path, wall) as rig:
        old_ms = now_ms() - 40 * DAY_MS
        give(rig, "inactivity", "open", timestamp_ms=old_ms)
        give(rig, "rule", "closed", rule="Not up", timestamp_ms=old_ms)
        await rig.call("events.acknowledge", {"event_id": "closed"})
        await rig.history.use(lambda store: store.expire(now_ms()))
        assert [event.event_id for event in await rig.events()] == ["open"]


@pytest.mark.parametrize("kind", ["inactivity", "rule"])
async def test_an_incident_alerts_when_it_cannot_be_stored(tmp_path, wall, webhook, kind):
    (tmp_path / "history.db").write_text("not a database" * 100)
    async with open_rig(tmp_path, wall, webhook.rule()) as rig:
        give(rig, kind, "a", message="No movement since 08:12")
        (alert,) = await rig.until(lambda: webhook.alerts, step=0.05)
    assert (alert["kind"], alert["stored"]) == (kind, False)
    assert alert["message"].startswith("No movement since 08:12")
