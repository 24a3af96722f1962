import json

import pytest

from ruview_actors.alerts.routes import routes_of
from ruview_actors.model.errors import SetupError
from ruview_actors.model.nodes import ALL_NODES
from tests.alerts.waiting import UTC, delivered, go_by
from tests.support.mosquitto import Mosquitto
from tests.support.rig import open_rig, settings_for
from tests.support.webhook import Webhook


@pytest.mark.usefixtures("on_both")
async def test_a_fall_is_repeated_until_it_is_acknowledged(tmp_path, wall, webhook):
    config = UTC + webhook.rule('token = "tk_1"\nrepeat_s = 60\nkinds = ["fall", "node_back"]')
    async with open_rig(tmp_path, wall, config) as rig:
        rig.feed("1", fall=True)
        await delivered(rig, webhook, 1)
        wall.jump(60)
        await delivered(rig, webhook, 2)
        (fall,) = await rig.events("fall")
        await rig.history.acknowledge(fall.event_id, ALL_NODES, "carer", "")
        await delivered(rig, webhook, 3)
        await go_by(rig, 200, step=20)
        rig.feed("1")
        await delivered(rig, webhook, 4)
    first, reminder, clear, back = webhook.alerts
    assert first["event_id"] == reminder["event_id"] == fall.event_id
    assert (first["repeat"], reminder["repeat"], first["stored"]) == (False, True, True)
    assert first["message"] == "Possible fall near sensor 1 at 12:00."
    assert clear["message"].startswith("Acknowledged by carer at 12:01.")
    assert (clear["kind"], back["kind"]) == ("acknowledged", "node_back")
    headers, _ = webhook.requests[0]
    assert headers["Authorization"] == "Bearer tk_1"
    assert headers["RuView-Event-Id"] == fall.event_id


@pytest.mark.usefixtures("on_both")
async def test_alerts_are_retried_across_a_restart_and_keep_their_order(tmp_path, wall, webhook):
    config, webhook.status = webhook.rule('kinds = ["arrived", "left"]'), 503
    async with open_rig(tmp_path, wall, config) as rig:
        rig.feed("1")
        await rig.run(35, lambda: rig.feed("1", False))
        await rig.until(lambda: webhook.refused >= 2, step=0.05)
        problem = "alert rule 1: the webhook answered 503"
        await rig.until(lambda: rig.alerts.problems() == [problem], step=0.05)
    webhook.status = 200
    async with open_rig(tmp_path, wall, config) as rig:
        await delivered(rig, webhook, 2)
        assert rig.alerts.problems() == []
    assert [alert["kind"] for alert in webhook.alerts] == ["arrived", "left"]


@pytest.mark.usefixtures("on_both")
async def test_a_dead_webhook_delays_no_other_and_its_correction_gets_open_falls(
    tmp_path, wall, webhook
):
    with Webhook() as broken, Webhook() as corrected:
        broken.status = 404
        async with open_rig(tmp_path, wall, webhook.rule() + broken.rule()) as rig:
            rig.feed("1", fall=True)
            await delivered(rig, webhook, 1)
        async with open_rig(tmp_path, wall, corrected.rule() + webhook.rule()) as rig:
            await delivered(rig, corrected, 1)
    assert len(webhook.alerts) == 1
    assert corrected.alerts[0]["event_id"] == webhook.alerts[0]["event_id"]


async def test_a_pause_holds_alerts_back(tmp_path, wall, webhook):
    async with open_rig(tmp_path, wall, webhook.rule("repeat_s = 60")) as rig:
        rig.feed("1", fall=True)
        await delivered(rig, webhook, 1)
        await rig.set_policy({"paused": True})
        await delivered(rig, webhook, 2)
        await go_by(rig, 300, step=5)
        assert [alert["kind"] for alert in webhook.alerts] == ["fall", "paused"]
        await rig.set_policy({})
        await delivered(rig, webhook, 4)
    assert {alert["kind"] for alert in webhook.alerts[2:]} == {"fall", "resumed"}


async def test_text_alerts_name_chosen_primitives_as_they_begin(tmp_path, wall, webhook):
    rule = webhook.rule('format = "text"\nkinds = ["primitive"]\nprimitives = ["No_Movement"]')
    config = 'time_zone = "Asia/Tokyo"\nprimitives.no_movement_after_s = 0.1\n'
    config += f'[rooms."Salón"]\nnodes = [1]\n{rule}'
    async with open_rig(tmp_path, wall, config) as rig:
        for motion in (False, True, False):
            await rig.run(0.2, lambda motion=motion: rig.feed("1", motion=motion), step=0.1)
        await delivered(rig, webhook, 2)
    expected = "No movement since 21:00, last in Salón.\n2027-01-10T21:00:00+09:00 ev_"
    assert [body.decode()[: len(expected)] for _, body in webhook.requests] == [expected] * 2


async def test_a_demo_keeps_simulated_events_and_never_alerts(tmp_path, wall, webhook):
    async with open_rig(tmp_path, wall, webhook.rule(), demo=True) as rig:
        rig.feed("1", fall=True)
        (fall,) = await rig.events("fall")
        assert fall.simulated
        assert routes_of(rig.settings) == []


async def test_an_mqtt_alert_outlasts_a_broker_that_is_down(tmp_path, wall):
    with Mosquitto(tmp_path, password="p@ss") as broker:
        config = f'[[alerts]]\nmqtt_topic = "care/falls"\nmqtt_url = "{broker.url}"'
        broker.stop()
        async with open_rig(tmp_path / "home", wall, config) as rig:
            rig.feed("1", fall=True)
            (problem,) = await rig.until(rig.alerts.problems)
            assert "p@ss" not in problem
            broker.start()
            with broker.listening("care/#") as messages:
                wall.jump(1)
                await rig.until(lambda: messages and not rig.alerts.problems())
            (fall,) = await rig.events("fall")
    ((topic, payload),) = messages
    assert (topic, json.loads(payload)["event_id"]) == ("care/falls", fall.event_id)


async def test_a_wrong_mqtt_password_is_reported(tmp_path, wall):
    with Mosquitto(tmp_path, password="right") as broker:
        config = f'[[alerts]]\nmqtt_topic = "a"\nmqtt_url = "{broker.url.replace("right", "x")}"'
        async with open_rig(tmp_path / "home", wall, config) as rig:
            rig.feed("1", fall=True)
            (problem,) = await rig.until(rig.alerts.problems)
    assert "refused" in problem


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("", "one of webhook, ntfy"),
        ('ntfy = "http://127.0.0.1"', "a topic"),
        ('ntfy = "http://127.0.0.1/a b"', "no spaces"),
        ('webhook = "http://127.0.0.1/x"\nkinds = ["outages"]', "did you mean 'outage'"),
        ('apprise = "mum"', "Apprise URL"),
        ('webhook = "http://a:b#c@127.0.0.1/x"', "%23"),
        ('webhook = "http://a:b@127.0.0.1/x"\ntoken = "t"', "not both"),
        ('webhook = "http://127.0.0.1/x"\nafter = "soon"', "after: .* not a duration"),
        ('webhook = "http://127.0.0.1/x"\nafter = "5m"\nkinds = ["left"]', "stay open"),
        ('webhook = "http://127.0.0.1/x"\nquiet = "night"', "quiet: .*22:00-07:00"),
        ('webhook = "http://127.0.0.1/x"\nsummary_at = "8.30"', "summary_at: .*24-hour"),
        ('webhook = "127.0.0.1/x"', r"alert rule 1: webhook: .*http\(s\)://"),
        ('webhook = "ftp://127.0.0.1/x"', r"http\(s\)://"),
        ('webhook = "http://127.0.0.1/x"\nkinds = ["falls"]', "did you mean 'fall'"),
        ('webhook = "http://127.0.0.1/x"\nkinds = []', "under the minimum"),
        ('webhook = "http://127.0.0.1/x"\ntoken = "a\\nb"', "one line"),
        ('webhook = "http://127.0.0.1/x"\nprimitives = ["bed_exit"]', "no effect"),
        ('mqtt_topic = "a/#"', "without wildcards"),
        ('mqtt_topic = "a"', "mqtt_url"),
        (
            'webhook = "http://127.0.0.1/x"\nkinds = ["primitive"]\nprimitives = ["bed_exi"]',
            "did you mean 'bed_exit'",
        ),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(tmp_path, rule, complaint):
    with pytest.raises(SetupError, match=complaint):
        routes_of(settings_for(tmp_path, f"[[alerts]]\n{rule}"))
