"""What must hold for any config, policy and sensor history. Nothing here opens a connection."""

import contextlib
import json
from zoneinfo import ZoneInfo

import attrs

from ruview_actors.access.document import BrokenPolicy, parse, render
from ruview_actors.access.rules import Rules
from ruview_actors.alerts.routes import routes_of
from ruview_actors.history.sensor_csv import read_sensor_history
from ruview_actors.model.errors import SetupError
from ruview_actors.server.http.admission import Admission
from ruview_actors.settings.config import Config, parse_config
from ruview_actors.settings.layout import Layout
from ruview_actors.settings.resolved import load_settings

POLICY = {
    "version": 1,
    "paused": False,
    "require_token": True,
    "everyone": [{"scopes": ["presence"]}],
    "agents": {
        "carer": {
            "grants": [
                {
                    "scopes": ["vitals", "events"],
                    "nodes": ["1"],
                    "expires": "2127-01-31T18:00Z",
                    "max_subscription_s": 60,
                }
            ],
            "revoked": ["presence"],
            "tokens": [{"sha256": "ab" * 32, "created": "2027-01-01T00:00:00Z"}],
        }
    },
}
CONFIG = {
    "version": 1,
    "time_zone": "Europe/Lisbon",
    "upstream": {"url": "http://127.0.0.1:1", "token": "a"},
    "mqtt": {"url": "mqtt://a:b@127.0.0.1:1", "tls": False, "prefix": "a"},
    "servers": {"annex": {"url": "127.0.0.1:1"}},
    "brokers": {"annex": {"url": "127.0.0.1:1", "server": "annex"}},
    "nodes": {"1": {"name": "Bed"}},
    "home_assistant": {"url": "http://127.0.0.1:1", "token": "a", "publish": True},
    "sensors": {
        "hall": {"entity": "binary_sensor.hall", "kind": "motion"},
        "pendant": {"entity": "event.pendant", "kind": "fall"},
    },
    "inactivity": {"enabled": True, "patience": 1.5},
    "rules": [
        {"name": "a", "when": "stays", "room": "Bedroom", "for": "45m", "between": "22:00-07:00"}
    ],
    "heartbeat": {"url": "http://127.0.0.1:1/a", "every_s": 60},
    "database_url": "postgresql://a:b@127.0.0.1:1/c?sslmode=require",
    "rooms": {"Bedroom": {"nodes": ["Bed", "annex.2"], "kind": "bedroom"}},
    "primitives": {"night_starts": "22:30", "fall_hold_s": 60},
    "history": {"record_vitals": True, "retention_days": 30},
    "alerts": [
        {
            "kinds": ["fall", "primitive"],
            "primitives": ["bed_exit"],
            "mqtt_topic": "a/b",
            "mqtt_url": "127.0.0.1:1",
        },
        {"webhook": "http://127.0.0.1:1/a", "token": "a", "format": "text", "repeat_s": 60},
        {"ntfy": "http://127.0.0.1:1/a", "after": "5m", "quiet": "22:00-07:00"},
        {"name": "a", "webhook": "http://127.0.0.1:1/b", "summary_at": "08:30"},
    ],
    "http": {"port": 0, "allowed_origins": ["https://a.test"], "allowed_hosts": ["a.test:1"]},
    "limits": {"rate": 10, "sessions": 10},
    "audit": {"retention_days": 30},
    "callbacks": {"allowed": ["http://127.0.0.1:1/a"], "secret": "a"},
    "vectors": {"path": "vectors.db", "capacity": 10},
}
HISTORY = b"""entity_id,state,last_changed
binary_sensor.hall,on,2027-01-10T12:00:00.000Z
binary_sensor.hall,unavailable,10/01/2027 1:00:00 PM
binary_sensor.hall,off,13 Jan 2027 14:00+01:00
event.pendant,2027-01-13T12:00:00.000+00:00,13/01/2027 12:00
"""
SENSORS = parse_config(b"""
home_assistant = {url = "http://127.0.0.1:1", token = "a"}
sensors.hall = {entity = "binary_sensor.hall", kind = "motion"}
sensors.pendant = {entity = "event.pendant", kind = "fall"}
sensors.radar = {entity = "binary_sensor.radar", kind = "fall"}
""").sensors


def toml(table):
    def inline(value):
        if isinstance(value, dict):
            return "{" + ", ".join(pairs(value)) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(inline, value)) + "]"
        return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)

    def pairs(table):
        return (f"{inline(k)} = {inline(v)}" for k, v in table.items() if v is not None)

    return "\n".join(pairs(table)).encode(errors="surrogatepass")


def check_policy(content):
    """It is refused with a line number, or it compiles and survives a rewrite. True if so."""
    try:
        document = parse(content)
    except BrokenPolicy as error:
        line, text = error.line, str(error)
    else:
        Rules.compile(document, Layout.of(Config()), default_token=None, exposed=False)
        assert parse(render(document)) == document
        json.dumps(attrs.asdict(document), ensure_ascii=False).encode()  # it can be shown
        return True
    assert (1 <= line <= content.count(b"\n") + 1, text.isprintable()) == (True, True), text
    return False


def check_config(directory, content):
    """It is refused in one line, or passes every check made at start-up. True if so."""
    (directory / "config.toml").write_bytes(content)
    try:
        settings = load_settings({"RUVIEW_HOME": str(directory)})
        Admission(settings.config.http, 1)
        routes_of(settings)
    except SetupError as error:
        text = str(error)
    else:
        if settings.vector_file:
            with contextlib.suppress(OSError):
                settings.vector_file.stat()
        return True
    assert text.isprintable(), text
    return False


def check_history(directory, content):
    """It is refused in one line, or gives changes of known sensors, in order. True if so."""
    (file := directory / "history.csv").write_bytes(content)
    try:
        changes = read_sensor_history(file, SENSORS, ZoneInfo("Europe/Lisbon"), None).changes
    except ValueError as error:
        text = str(error)
    else:
        times = [at for at, _, _ in changes]
        assert (times == sorted(times), all(times)) == (True, True), changes
        assert {name for _, name, _ in changes} <= set(SENSORS)
        return True
    assert (text.isprintable(), text.startswith(("line ", "it "))) == (True, True), text
    return False
