"""Coverage-guided fuzzing with atheris, which has builds for Linux and macOS.

    python -m tests.fuzz TARGET [libFuzzer options, such as -max_total_time=120]

What it learns, and each failing input, is kept in .cache/fuzz/TARGET/.
"""

import contextlib
import json
import math
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote
from zoneinfo import ZoneInfo

import atheris
import pytest

with atheris.instrument_imports(include=["ruview_actors"]):
    from ruview_actors.model.errors import Refusal
    from ruview_actors.model.times import iso_utc, parse_duration, parse_time, spoken_time
    from ruview_actors.sensing.links.broker import BrokerMessages
    from ruview_actors.sensing.wire.frames import decode_frame
    from ruview_actors.sensing.wire.home_assistant import SensorStates, Update, decode_message
    from ruview_actors.sensing.wire.stream import Stream
    from ruview_actors.sensing.wire.topics import parse_topic
    from ruview_actors.sensing.wire.values import Malformed
    from tests.fuzz import files, http_framing, messages
    from tests.sensing.rig import NOON_MS
    from tests.sensing.test_fuzz import SEEDS as FRAMES
    from tests.sensing.test_fuzz import Checker
    from tests.server.transport.still import StillServer
    from tests.support.clients import MODERN
    from tests.support.frames import bfld_update, entity_topic, stamped
    from tests.support.home import ROOT, Home
    from tests.support.oauth import CALLBACK, App, OAuthHome, fetch, query_of


def encoded(value):
    return json.dumps(value).encode()


# A target is a generator that yields its check and its seeds.


def http(home):
    with contextlib.closing(StillServer(home)) as server:
        yield (
            lambda data: http_framing.check_framing(server, data, [sum(data) % (len(data) + 1)]),
            http_framing.SEEDS,
        )


def rpc(home):
    with messages.open_household(home) as household:

        def check(data):
            if MODERN.encode() in data:
                with contextlib.suppress(ValueError, RecursionError):
                    household.check_json(json.loads(data), MODERN)
            household.check(data, "2025-03-26")

        examples, requests = household.examples(), list(messages.METHODS.items())
        for name, tool in household.tools.items():
            arguments = messages.example_arguments(tool, examples)
            requests.append(("tools/call", {"name": name, "arguments": arguments}))
        yield check, [encoded(messages.request(*r, v)) for r in requests for v in (None, MODERN)]


def config(home):
    yield lambda data: files.check_config(home.path, data), [files.toml(files.CONFIG)]


def policy(home):
    yield files.check_policy, [encoded(files.POLICY)]


def frame(home):
    """Each line is a WebSocket message."""

    def check(data):
        stream, checker = Stream(), Checker()
        for now, line in enumerate(data.split(b"\n")):
            with contextlib.suppress(Malformed):
                if decoded := decode_frame(line):
                    checker.take(stream.read(decoded, now, NOON_MS), now)

    yield check, [encoded(first) + b"\n" + encoded(then) for first in FRAMES for then in FRAMES]


def topic(home):
    """Each line is a topic, a space and a payload. After a `!` it counts as retained."""

    def check(data):
        reader, checker = BrokerMessages(70), Checker()
        for now, line in enumerate(data.split(b"\n")):
            name, _, payload = line.removeprefix(b"!").partition(b" ")
            checker.take(reader.scans.overdue(now), now)
            with contextlib.suppress(Malformed):
                if parsed := parse_topic(name.decode(errors="replace"), "homeassistant"):
                    news = reader.read(parsed, payload, line.startswith(b"!"), now, NOON_MS)
                    checker.take([seen for seen in news if not seen.device or seen.source], now)

    payloads = {
        entity_topic("presence"): "ON",
        entity_topic("presence", kind="availability"): "online",
        entity_topic("presence", kind="config"): json.dumps({"device": {"name": "a"}}),
        entity_topic("heart_rate"): json.dumps(stamped(1, bpm=70, confidence=0.5)),
        entity_topic("motion_level"): json.dumps(stamped(1, level_pct=70)),
        entity_topic("fall"): json.dumps(stamped(1, event_type="fall_detected")),
        entity_topic("fall_risk_elevated"): json.dumps(stamped(1, score=80)),
        "ruview/seed/bfld/presence/state": "true",
        "ruview/seed/bfld/identity_risk/state": "0.2",
        "ruview/seed/bfld/scan_result": json.dumps(bfld_update()),
    }
    lines = [f"{name} {payload}\n".encode() for name, payload in payloads.items()]
    yield check, [*(line * 2 for line in lines), b"".join(lines)]


def history(home):
    yield lambda data: files.check_history(home.path, data), [files.HISTORY]


def entities(home):
    """Each line is a message of Home Assistant's."""

    def check(data):
        states, checker = SensorStates(), Checker()
        states.follow(files.SENSORS, NOON_MS)
        for now, line in enumerate(data.split(b"\n")):
            with contextlib.suppress(Malformed):
                message = decode_message(line)
                news = list(states.read(message.event or Update(), now, NOON_MS))
                news += states.read_past(message.result or {}, now, NOON_MS)
                checker.take(news, now)
                assert all(iso_utc(seen.timestamp_ms) for seen in news)

    hall = {"binary_sensor.hall": {"s": "on", "lc": 1.8e9, "a": {"device_class": "motion"}}}
    press = {"event.pendant": {"+": {"s": "2027-01-13T12:00:00.000+00:00", "lc": 1.8e9}}}
    events = [{"a": hall}, {"c": press}, {"r": ["binary_sensor.hall"]}]
    past = {
        "event.pendant": [{"s": "off", "lu": 1.8e9}],
        "binary_sensor.radar": [{"s": "on", "lu": 1.8e9}],
    }
    messages = [{"type": "event", "event": each} for each in events]
    yield check, [b"\n".join(map(encoded, [*messages, {"type": "result", "result": past}]))]


def sign_in(home):
    """A first byte picks the endpoint, and the rest is its body or query. Nobody approves."""
    paths = ("/register", "/token", "/revoke", "/authorize")
    home.configure("limits.rate = 1e6")
    with pytest.MonkeyPatch.context() as patch, (oauth := OAuthHome(home, patch)).serve() as server:
        patch.setattr("ruview_actors.server.oauth.sign_in_cache.READ_EVERY_S", 0)

        def check(data):
            oauth.ahead_s += 60  # past any limit on the rate
            path, rest = paths[sum(data[:1]) % len(paths)], data[1:]
            if path == "/authorize":
                path, rest = f"{path}?{quote(rest, safe='%&=+')}", None
            answer = fetch(server.base_url + path, rest)
            assert answer.status < 500, answer.text
            assert not {"access_token", "refresh_token"} & set(answer.json or ())
            assert "code" not in query_of(answer.headers["Location"] or "")

        query = App(server).link().partition("?")[2]
        forms = [
            json.dumps({"client_name": "a", "redirect_uris": [CALLBACK]}),
            f"{query}&grant_type=authorization_code&code=a&code_verifier={'a' * 43}",
            f"{query}&token=rvr_a.b&grant_type=refresh_token&refresh_token=rvr_a.b",
            query,
        ]
        yield check, [bytes([n]) + form.encode() for form in forms for n in range(len(paths))]


def times(home):
    """What an agent may give for a time or a length of time."""
    zone = ZoneInfo("Europe/Lisbon")

    def check(data):
        with contextlib.suppress(ValueError):
            assert math.isfinite(parse_duration(data.decode()))
        try:
            at_ms = parse_time(data.decode(), now_ms=NOON_MS, zone=zone)
        except (ValueError, Refusal):
            return
        assert spoken_time(at_ms, zone)

    yield check, [b"1h 30m", b"22:00", b"yesterday", b"tuesday 9pm", b"2027-01-10T12:00+01:00"]


_TARGETS = (http, rpc, config, policy, frame, topic, history, entities, sign_in, times)
TARGETS = {target.__name__: target for target in _TARGETS}


def main():
    name, *options = sys.argv[1:] or [""]
    if name not in TARGETS:
        sys.exit(f"{__doc__}\nThe targets are: {', '.join(TARGETS)}")
    kept = ROOT / ".cache" / "fuzz" / name
    (corpus := kept / "corpus").mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.contextmanager(TARGETS[name])(Home(Path(directory))) as (check, seeds),
    ):
        for number, seed in enumerate(seeds):
            (corpus / f"seed-{number}").write_bytes(seed)
        atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={kept}/", *options], check)
        atheris.Fuzz()


main()
