"""MQTT and BFLD.

Home Assistant topics and BFLD scans through Mosquitto, beside the usual WebSocket frames. A burst
is timed until its last message shows in an answer; the Python publisher and the broker share a
core and may be what limits it. BFLD reads are measured like the other reads.
"""

import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from statistics import median

from paho.mqtt.client import Client as Publisher
from paho.mqtt.enums import CallbackAPIVersion

from bench.clients import Call, compact, fields, tool
from bench.harness import Bench
from bench.processes import GENERATOR_CORE, Command, find_program, free_port, running
from bench.product import Server
from bench.reads import measure_reads, resource
from bench.results import Row, figure

FIRST_NODE = 101  # beyond those on the WebSocket, whose data would win
SEEDS = [f"seed-{number:02}" for number in range(16)]
SENSORS: dict[str, dict[str, float]] = {
    "person_count": {"n_persons": 1},
    "heart_rate": {"bpm": 70.5, "confidence": 0.6},
    "motion_level": {"level_pct": 100.0},
    "presence_score": {"score_pct": 60.0},
    "rssi": {"dbm": -52.0},
}
MESSAGES_PER_REPORT = len(SENSORS) + 2
SCAN = {
    "presence": "true",
    "motion": "0.420000",
    "person_count": "1",
    "confidence": "0.910000",
    "identity_risk": "0.250000",
}


def run(bench: Bench) -> Iterator[Row]:
    with (
        _broker() as port,
        _connected(port) as publisher,
        bench.serving(environment={"RUVIEW_MQTT_URL": f"mqtt://127.0.0.1:{port}"}) as server,
    ):
        for nodes in (3, 30):
            with _repeating(partial(_report, publisher, nodes, 14.5), 0.1):
                server.wait_for(_shows(nodes, 14.5))
                share = server.process.cpu_share(bench.seconds(3))
            measure = f"{nodes} nodes, {nodes * MESSAGES_PER_REPORT * 10:,} messages/s"
            yield Row(f"{measure}: share of a core", share * 100, "%")
        yield _burst(server, publisher, bench.count(200))
        delays = [_delay_ms(server, publisher, 15.5 + n % 8) for n in range(bench.count(100))]
        yield Row("Published to readable: median", median(delays), "ms")

        risk = fields(ok=True, identity_risk_score=0.25)
        scans = {
            "bfld.last_scan": [tool("bfld.last_scan", risk, node_id=seed) for seed in SEEDS],
            "ruview://nodes/N/bfld/latest": [
                resource(f"nodes/{seed}/bfld/latest", risk) for seed in SEEDS
            ],
        }
        with _repeating(lambda: _scan(publisher), 0.25):
            yield from measure_reads(bench, server, scans)


def _burst(server: Server, publisher: Publisher, reports: int) -> Row:
    used, began = server.process.cpu_s(), time.perf_counter()
    for number in range(reports):
        _report(publisher, 30, 15.5 + number % 8)
    _report(publisher, 30, 29.5)
    server.wait_for(_shows(30, 29.5))
    messages = (reports + 1) * 30 * MESSAGES_PER_REPORT
    per_s = messages / (time.perf_counter() - began)
    note = f"{figure((server.process.cpu_s() - used) / messages * 1e6, 'µs')} of CPU each"
    return Row(f"A burst of {messages:,} messages", per_s, "messages/s", note=note)


def _delay_ms(server: Server, publisher: Publisher, rate: float) -> float:
    time.sleep(0.01)
    call = _shows(1, rate)
    with server.client.connect() as connection:
        connection.connect()
        began = time.perf_counter()
        _sensor(publisher, FIRST_NODE, "breathing_rate", {"bpm": rate, "confidence": 0.6})
        _presence(publisher, FIRST_NODE)
        while not call.is_answered_by(answer := server.client.post(connection, call)[0]):
            if time.perf_counter() > began + 5:
                call.check(answer)
        return (time.perf_counter() - began) * 1000


def _shows(nodes: int, rate: float) -> Call:
    node_id = str(FIRST_NODE + nodes - 1)
    return tool("vitals.get_breathing", fields(breathing_rate_bpm=rate), node_id=node_id)


def _topic(component: str, node: int, entity: str) -> str:
    return f"homeassistant/{component}/wifi_densepose_bench-node{node}/{entity}/state"


def _presence(publisher: Publisher, node: int) -> None:
    publisher.publish(_topic("binary_sensor", node, "presence"), "ON")


def _sensor(publisher: Publisher, node: int, entity: str, values: dict[str, float]) -> None:
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    publisher.publish(_topic("sensor", node, entity), compact({**values, "ts": now}))


def _report(publisher: Publisher, nodes: int, breathing: float) -> None:
    sensors = {**SENSORS, "breathing_rate": {"bpm": breathing, "confidence": 0.6}}
    for node in range(FIRST_NODE, FIRST_NODE + nodes):
        _presence(publisher, node)
        for entity, values in sensors.items():
            _sensor(publisher, node, entity, values)


def _scan(publisher: Publisher) -> None:
    for seed in SEEDS:
        for entity, value in SCAN.items():
            publisher.publish(f"ruview/{seed}/bfld/{entity}/state", value)


@contextmanager
def _repeating(action: Callable[[], None], interval_s: float) -> Iterator[None]:
    stopped = threading.Event()

    def repeat() -> None:
        due = time.monotonic()
        while not stopped.wait(due - time.monotonic()):
            action()
            due += interval_s

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


@contextmanager
def _connected(port: int) -> Iterator[Publisher]:
    """With no network loop, paho writes each message at once."""
    publisher = Publisher(CallbackAPIVersion.VERSION2)
    publisher.connect("127.0.0.1", port, keepalive=3600)
    connection = publisher.socket()
    assert isinstance(connection, socket.socket)
    connection.setblocking(True)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with connection:
        yield publisher


@contextmanager
def _broker() -> Iterator[int]:
    program, port = find_program("mosquitto"), free_port()
    with tempfile.TemporaryDirectory() as directory:
        config = Path(directory, "mosquitto.conf")
        config.write_text(
            f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n"
            "max_queued_messages 0\n"  # no limit: a burst must not lose messages
        )
        with running(Command([program, "-c", config], core=GENERATOR_CORE)) as process:
            process.wait_for_port(port)
            yield port
