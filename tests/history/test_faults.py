"""A history file that is damaged, newer, or on a disk that fills up."""

import sqlite3
from contextlib import closing

import pytest

from ruview_actors.alerts.routes import routes_of
from ruview_actors.history.store import Store
from ruview_actors.model.errors import Refusal
from tests.support.rig import open_rig, settings_for, stored_events


def newer(settings):
    Store(settings).close()
    with closing(sqlite3.connect(settings.home.history_file)) as database:
        database.execute("PRAGMA user_version = 99")


def damaged(settings):
    settings.home.history_file.write_bytes(b"not a database" * 500)


@pytest.mark.parametrize(("spoil", "cause"), [(newer, "newer"), (damaged, "not a database")])
async def test_an_unusable_file_is_left_alone_and_falls_still_alert(
    tmp_path, wall, webhook, spoil, cause
):
    settings = settings_for(tmp_path)
    spoil(settings)
    path = settings.home.history_file
    content = path.read_bytes()
    async with open_rig(tmp_path, wall, webhook.rule()) as rig:
        rig.feed("1", fall=True)
        (alert,) = await rig.until(lambda: webhook.alerts)
        assert alert["stored"] is False
        assert [fall.event_id for fall in rig.open_falls()] == [alert["event_id"]]
        assert (await rig.room("1")).state == "occupied"
        problem = rig.history.recording().problem
        assert cause in problem
        assert str(tmp_path) not in problem
        with pytest.raises(Refusal, match=cause) as refusal:
            await rig.summary("1h")
        assert refusal.value.code == "STORAGE_UNAVAILABLE"
        assert path.read_bytes() == content

        path.rename(tmp_path / "set-aside.db")
        await rig.until(lambda: not rig.history.recording().problem, step=0.05)
        assert [fall.event_id for fall in await rig.events("fall")] == [alert["event_id"]]
        key = routes_of(rig.settings)[0].key
        while not (await rig.history.use(lambda s: s.deliveries.waiting(key, ["fall"], 1)))[0][1]:
            pass
    assert len(webhook.alerts) == 1
    assert len(stored_events(settings, kind="fall")) == 1
