from zoneinfo import ZoneInfo

import pytest

from ruview_actors.model.errors import SetupError
from ruview_actors.model.times import parse_duration, parse_time, spoken_duration


@pytest.fixture
def load(home):
    del home.env["RUVIEW_SENSING_SERVER_URL"], home.env["RVAGENT_HTTP_PORT"]

    def load(toml="", **variables):
        home.configure(toml)
        home.env |= variables
        return home.settings()

    return load


@pytest.mark.parametrize(
    ("variables", "url"),
    [
        ({"RUVIEW_SENSING_SERVER_URL": "pi.local:3000"}, "http://pi.local:3000"),
        ({"RUVIEW_SENSING_SERVER_URL": " wss://pi.local/ws/sensing "}, "https://pi.local"),
        ({"RUVIEW_HOST": "::1", "RUVIEW_PORT": "8080"}, "http://[::1]:8080"),
    ],
)
def test_the_upstream_can_be_written_in_any_usual_way(load, variables, url):
    assert load(**variables).servers[0].urls == (url,)


def test_the_environment_beats_the_file_whose_token_stays_with_its_own_address(load):
    toml = '[upstream]\nurl = "a:1"\ntoken = "for-a"\n[http]\nport = 1'
    settings = load(toml, RUVIEW_SENSING_SERVER_URL="b:2", RVAGENT_HTTP_PORT="2")
    assert (settings.servers[0].token, settings.config.http.port) == (None, 2)


def test_a_flag_beats_the_environment(home):
    home.env["RVAGENT_HTTP_HOST"] = "not-an-address.invalid"
    with home.serve("--host", "127.0.0.1") as server:
        assert server.client().rpc("server/discover")


def test_a_broker_address_holds_its_credentials(load):
    (broker,) = load(RUVIEW_MQTT_URL="mqtts://me:p%40ss@pi.local").brokers
    assert (broker.port, broker.tls, broker.username, broker.password) == (8883, True, "me", "p@ss")
    assert "p@ss" not in repr(broker)


@pytest.mark.parametrize(
    ("toml", "variables", "words"),
    [
        ("", {"RUVIEW_RATE_LIMIT": "fast"}, "RUVIEW_RATE_LIMIT"),
        ("", {"RUVIEW_MQTT_URL": "http://me:secret@pi"}, "mqtt(s)://"),
        ("[room.hall]", {}, "did you mean 'rooms'"),
        ("\n[http\n", {}, "line 2"),
        ("version = 2\nnew = 1", {}, "newer than this release"),
        ('time_zone = "Mars/Base"', {}, "unknown time_zone"),
        ("[rooms.a]\nnodes = [1]\n[rooms.b]\nnodes = [1]", {}, "in two rooms"),
        ('[rooms.a]\nnodes = [1]\nkind = "bed room"', {}, "did you mean 'bedroom'"),
        ('[nodes.1]\nname = "2"', {}, "could mean two nodes"),
        ('[callbacks]\nallowed = ["http://a/"]', {}, "set secret"),
    ],
)
def test_a_bad_setting_is_named(load, toml, variables, words):
    with pytest.raises(SetupError) as error:
        load(toml, **variables)
    assert words in str(error.value)
    assert "me:secret" not in str(error.value)


def test_durations_and_times_are_read_as_people_write_them():
    assert [parse_duration(text) for text in ("90s", "1H 30 min", "2 days")] == [90, 5400, 172_800]
    when = {"now_ms": 1_800_000_000_000, "zone": ZoneInfo("Europe/Berlin")}
    same = ("2027-01-15T08:00", "2027-01-15 07:00z", "1h", "1 hour ago", "1799996400000")
    assert {parse_time(text, **when) for text in same} == {1_799_996_400_000}
    for text, words in [("2027-10-31T02:30", "clock change"), ("1799996400", "13 digits")]:
        with pytest.raises(ValueError, match=words):
            parse_time(text, **when)


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(40, "40 s"), (7800, "2 h 10 min"), (169_200, "47 h"), (273_600, "3 d 4 h")],
)
def test_a_duration_is_spoken_as_it_can_be_written(seconds, words):
    assert (spoken_duration(seconds), parse_duration(words)) == (words, seconds)
