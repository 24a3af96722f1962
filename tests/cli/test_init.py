"""`init`. Its search only ever points at servers that the test started."""

import re
import stat
import tomllib

import pytest
import segno
from click.testing import CliRunner

from ruview_actors.cli.first_run import finding
from ruview_actors.cli.init import init
from tests.support.frames import edge_vitals
from tests.support.home_assistant import TOKEN, FakeHomeAssistant
from tests.support.mosquitto import Mosquitto

QUIET = ("init", "--home-assistant", "off", "--yes")  # the home's variables turn the others off


def written(home):
    return tomllib.loads((home.path / "config.toml").read_text(encoding="utf-8"))


def is_in_a_code(link, output):
    rows = ["".join("#" if dark else " " for dark in row) for row in segno.make_qr(link).matrix]
    blocks = re.findall(r"^[█▀▄ ]{20,}$", output, re.M)
    drawn = "\n".join(
        "".join(" " if cell in light else "#" for cell in line)
        for line in blocks
        for light in ("█▀", "█▄")
    )
    return all(row in drawn for row in rows)


def test_it_finds_everything_and_names_rooms_by_a_walk(
    home, upstream, webhook, tmp_path, monkeypatch
):
    where = []  # the node at which the walker is
    upstream.stream(lambda: [edge_vitals(n, presence=n in where) for n in (1, 2)])
    with FakeHomeAssistant() as assistant, Mosquitto(tmp_path) as broker:
        assistant.set("kitchen_motion", "off", device_class="motion")
        assistant.set("front_door", "off", device_class="door")
        assistant.set("garden_motion", "off", device_class="motion")
        assistant.set("leak", "on", device_class="moisture")
        for name in ("RUVIEW_SENSING_SERVER_URL", "RUVIEW_MQTT_URL"):
            del home.env[name]
        monkeypatch.setattr("os.environ", home.env)
        usual = (assistant.url, upstream.url)  # the first listens, but is not RuView
        assistant.rest = {}
        monkeypatch.setattr("ruview_actors.settings.endpoints._USUAL_URLS", usual)
        monkeypatch.setattr(finding, "USUAL_BROKERS", (f"mqtt://127.0.0.1:{broker.port}",))
        monkeypatch.setattr(finding, "USUAL_HOME_ASSISTANTS", (assistant.url,))
        walks, listen = iter([[], [2], [1]]), finding.listen

        async def walk_and_listen(*arguments):
            where[:] = next(walks)
            assistant.set("kitchen_motion", "on" if where == [1] else "off")
            return await listen(*arguments)

        monkeypatch.setattr(finding, "listen", walk_and_listen)
        answers = [
            *("", "", "", "wrong", TOKEN, "y"),  # the three addresses, a token and the door
            *("", "Bathroom", "", ""),
            *("Kitchen", "", "2", ""),  # 2 is taken, so it asks again
            *("", "", "n", ""),  # no more rooms, and three rules
            *(
                "europe/lisbon",
                webhook.url.removesuffix("/hook"),
                "https://home.example.net",
                "Ana",
            ),
            *("", "y"),  # the drill
        ]
        done = CliRunner().invoke(init, ["--listen", "1.5"], input="\n".join(answers) + "\n")
    assert done.exit_code == 0, done.output
    config = written(home)
    assert config["upstream"]["url"] == upstream.url
    assert config["mqtt"]["url"].endswith(str(broker.port))
    assert config["rooms"] == {
        "Bathroom": {"nodes": ["2"], "kind": "bathroom"},
        "Kitchen": {"nodes": ["1", "kitchen_motion"]},
    }
    assert set(config["sensors"]) == {"front_door", "kitchen_motion"}
    assert [rule["when"] for rule in config["rules"]] == ["stays", "opens"]
    assert config["time_zone"] == "Europe/Lisbon"
    assert "refused the token" in done.output
    assert "sensor 2 is already in Bathroom" in done.output
    topic = config["alerts"][0]["ntfy"]
    assert re.search("/ruview-[0-9a-f]{32}$", topic)
    assert b"drill" in webhook.requests[0][1].lower()
    link = re.search(r"https://home.example.net/#token=\S+", done.output)[0]
    assert is_in_a_code(link, done.output)
    assert is_in_a_code(topic, done.output)
    assert stat.S_IMODE((home.path / "config.toml").stat().st_mode) == 0o600


def test_it_never_overwrites_unasked(home):
    home.configure("# mine")
    for arguments, typed in ((QUIET, ""), (QUIET[:-1], "\n")):
        done = home.run(*arguments, input=typed)
        assert (done.returncode, written(home)) == (2, {})
    assert home.run(*QUIET, "--force", "--room", "Hall=nope").returncode == 2
    assert written(home) == {}
    name = 'Mãe\'s "bed" room # \\ [1]'
    assert home.run(*QUIET, "--force", "--room", f"{name}=01; 2").returncode == 0
    assert written(home)["rooms"][name]["nodes"] == ["1", "2"]
    assert "alerts" not in written(home)
    assert (home.path / "config.toml.old").read_text() == "# mine"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--room", "Hall"], "write it like Kitchen=1,2"),
        (["--room", "A=1", "--room", "B=1"], "already in A"),
        (["--rule", "bathroom"], "no room or sensor for it"),
        (["--time-zone", "Mars"], "write it like Europe/Lisbon"),
        (["--dashboard", "everyone"], "not one agent"),
        (["--sensor", "binary_sensor.a=door"], "--home-assistant-token"),
    ],
)
def test_a_bad_answer_is_named_and_nothing_is_written(home, arguments, words):
    done = home.run(*QUIET, *arguments)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert list(home.path.iterdir()) == []


def test_a_drill_that_fails_is_the_exit_status(home, webhook):
    webhook.status = 403
    done = home.run(*QUIET, "--ntfy", webhook.url)
    assert (done.returncode, "FAILED" in done.stdout) == (1, True)
    assert written(home)["alerts"][0]["ntfy"] == webhook.url
