"""Can an MQTT broker be reached, and does RuView publish there?"""

from contextlib import suppress

import trio

from ruview_actors.cli.diagnosis.findings import Finding, LinkCheck, Status
from ruview_actors.model.nodes import named_nodes
from ruview_actors.model.text import quoted
from ruview_actors.model.times import now_ms
from ruview_actors.network.failures import LinkError
from ruview_actors.network.mqtt import LOGIN_REFUSED, MqttMessage, open_mqtt
from ruview_actors.network.tcp import is_listening
from ruview_actors.sensing.links.broker import BrokerMessages
from ruview_actors.sensing.wire.topics import parse_topic, topic_filters
from ruview_actors.sensing.wire.values import Malformed
from ruview_actors.settings.endpoints import Broker
from ruview_actors.settings.thresholds import Thresholds

_UNDER_ANY_PREFIX = "+/binary_sensor/+/presence/config"
_START_MQTT = "Start RuView with --mqtt (its binary needs the mqtt feature) and --mqtt-host."


class _Topics:
    def __init__(self, prefix: str, check: LinkCheck) -> None:
        self._check = check
        self.ours = 0
        self.other_prefix: str | None = None
        self.live: set[str] = set()
        self._prefix = prefix
        self._messages = BrokerMessages(Thresholds().fall_risk_score)

    def add(self, message: MqttMessage) -> None:
        if topic := parse_topic(message.topic, self._prefix):
            self.ours += 1
            with suppress(Malformed):
                news = self._messages.read(
                    topic, message.payload, message.retained, trio.current_time(), now_ms()
                )
                for seen in news:
                    if seen.source:
                        self.live.add(seen.node)
                        self._check.note(seen)
        elif parse_topic(message.topic, prefix := message.topic.partition("/")[0]):
            self.other_prefix = prefix


async def check_broker(broker: Broker, seconds: float, *, published_to: bool) -> LinkCheck:
    check = LinkCheck(broker.server)
    topics = _Topics(broker.prefix, check)
    address = broker.address
    section = f"[brokers.{broker.name}]" if broker.name else "[mqtt]"
    setting = f"url in {section}" if broker.name else "RUVIEW_MQTT_URL"

    def found(status: Status, code: str, message: str, fix: str | None = None) -> LinkCheck:
        if (
            broker.optional and status != "ok" and not published_to
        ):  # nobody asked for it, so its lack is no fault
            status, message, fix = "ok", f"{message}; MQTT is optional", None
        check.findings.append(Finding(status, code, f"broker {broker.name}".strip(), message, fix))
        return check

    try:
        if broker.optional and not await is_listening(broker.host, broker.port):
            raise LinkError("nothing listens there")
        filters = [*topic_filters(broker.prefix), _UNDER_ANY_PREFIX]
        async with open_mqtt(broker, filters) as connection:
            deadline = trio.current_time() + seconds
            while trio.current_time() < deadline:
                for received in await connection.receive(deadline):
                    topics.add(received)
    except LinkError as error:
        if error.status == LOGIN_REFUSED:
            fix = f"Set {setting} to mqtt://USER:PASSWORD@HOST, with @ : / and % percent-encoded."
            return found("problem", "broker_login", f"{address} refused the login", fix)
        fix = f"Start the broker, or correct {setting}; `off` does without one."
        return found("problem", "broker_unreachable", f"{address}: {error}", fix)

    check.reached, check.live = True, topics.live
    if topics.live:
        # A BFLD source may go by its MAC.
        numbered = check.ids([node for node in topics.live if node.isdecimal() and len(node) < 4])
        sources = named_nodes(numbered) if numbered else "BFLD sources"
        return found("ok", "broker_live", f"{address} carries new data from {sources}")
    if topics.ours:
        message = f"{address} has RuView's topics, but no new reading came in {seconds:g} s"
        return found("warning", "broker_stale", message, f"Check RuView's nodes. {_START_MQTT}")
    if topics.other_prefix:
        prefix = quoted(topics.other_prefix)
        message = f"{address} has RuView's topics under {prefix}, not {quoted(broker.prefix)}"
        fix = f"Set prefix = {prefix} in {section} of config.toml."
        return found("warning", "broker_prefix", message, fix)
    if published_to:
        return found("ok", "broker_reached", f"{address} is connected, for Home Assistant")
    fix = f"{_START_MQTT} Check that this login may read {broker.prefix}/#."
    return found("warning", "broker_empty", f"{address} has no RuView topics", fix)
