"""The actor that publishes our entities to Home Assistant, as the agent `home-assistant`.

Only the process on duty publishes. Its connection has a last will, so the entities turn
unavailable when it dies.
"""

import logging
from collections.abc import Callable
from contextlib import suppress

import trio

from ruview_actors.access.authority import Denial
from ruview_actors.access.redaction import encode_redacted
from ruview_actors.access.scopes import Scope
from ruview_actors.history.service import History
from ruview_actors.history.writer import Role
from ruview_actors.household.actor import Household
from ruview_actors.model.errors import Refusal, ungrouped
from ruview_actors.model.events import Event
from ruview_actors.model.times import now_ms
from ruview_actors.network.failures import LinkError
from ruview_actors.network.mqtt import MqttConnection, MqttMessage, open_lasting
from ruview_actors.publishing import sections
from ruview_actors.publishing.discovery import Discovery, Topics
from ruview_actors.sensing.links.reconnect import Reconnector
from ruview_actors.settings.endpoints import Broker
from ruview_actors.tools import events, switches
from ruview_actors.tools.entities import AGENT, Entity
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Tool
from ruview_actors.tools.gate.gate import Gate
from ruview_actors.tools.gate.naming import Question
from ruview_actors.tools.reading import NoArguments
from supervisors import Child, Context

logger = logging.getLogger(__name__)

_LOOK_EVERY_S = 1.0  # for what gives no notice: rates, readiness and grants that expire
_GATHER_S = 0.05  # lets a change reach readers first, and a burst go out together
_REMEMBERED_INCIDENTS = 1000
_HANDOVER_MS = 2000


class Publisher:
    def __init__(
        self,
        broker: Broker,
        gate: Gate,
        household: Household,
        history: History,
        problems: Callable[[], list[str]],
    ) -> None:
        """`problems` gives the reasons why the bridge is not ready."""
        self._broker, self._gate, self._history = broker, gate, history
        self._entry = gate.settings.config.home_assistant
        self._topics = Topics(self._entry, broker.prefix)
        self._household, self._problems = household, problems
        self._wake = trio.Event()
        self._problem: str | None = None
        # These outlive a run and a connection, so that no incident fires twice.
        self._fired: dict[str, None] = {}
        self._fire_from_ms = now_ms() - _HANDOVER_MS

    def child(self) -> Child:
        return Child("home_assistant", self._run)

    async def _run(self, context: Context[None]) -> None:
        reconnector, writer = Reconnector(), self._history.writer

        async def connect_and_publish() -> None:
            while not self._is_on_duty():
                await writer.next_change().wait()
                # Those before the handover were another process's to fire.
                self._fire_from_ms = max(self._fire_from_ms, now_ms() - _HANDOVER_MS)
            topics = self._topics
            will = MqttMessage(topics.availability, b"offline", retained=True)
            async with open_lasting(self._broker, topics.filters, will) as connection:
                reconnector.connected()
                self._problem = None
                await self._serve(connection)

        context.started()
        with self._gate.authority.policy.listening(self._look_again):
            await reconnector.keep_up(connect_and_publish, self._note_loss)

    def _is_on_duty(self) -> bool:
        return self._history.writer.role is not Role.STANDING_BY

    async def _note_loss(self, error: LinkError) -> None:
        if str(error) != self._problem:
            self._problem = str(error)
            logger.warning("cannot publish to Home Assistant's broker: %s", error)

    def _look_again(self) -> None:
        self._wake.set()

    async def _serve(self, connection: MqttConnection) -> None:
        discovery = Discovery(self._topics, self._entry.device_name)
        commands, waiting = trio.open_memory_channel[MqttMessage](8)

        async def listen() -> None:
            while True:
                for message in await connection.receive(float("inf")):
                    if self._is_command(message, discovery):
                        with suppress(trio.WouldBlock):
                            commands.send_nowait(message)

        async def obey() -> None:
            async for command in waiting:
                try:
                    await self._obey(command)
                except Refusal as refusal:
                    logger.warning("a command from Home Assistant was refused: %s", refusal)
                self._look_again()

        async def follow(next_change: Callable[[], trio.Event]) -> None:
            while True:
                await next_change().wait()
                self._look_again()

        with ungrouped():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(listen)
                nursery.start_soon(obey)
                nursery.start_soon(follow, self._household.next_change)
                nursery.start_soon(follow, self._history.writer.next_change)
                refused: set[Scope] = set()
                while self._is_on_duty():
                    await trio.sleep(_GATHER_S)
                    self._wake = trio.Event()
                    with suppress(Refusal):  # over the rate limit, so it waits for the next look
                        self._publish(connection, discovery, refused)
                    with trio.move_on_after(_LOOK_EVERY_S):
                        await self._wake.wait()
                nursery.cancel_scope.cancel()

    def _is_command(self, message: MqttMessage, discovery: Discovery) -> bool:
        """Deal with any other message."""
        topics, topic, payload = self._topics, message.topic, message.payload
        # `offline` is the late will of an earlier connection, or of the last process on duty.
        if (topic, payload) in ((topics.birth, b"online"), (topics.availability, b"offline")):
            discovery.repeat()
        elif message.retained and topic != topics.birth:  # a retained press is cleared with these
            discovery.found(topic, payload)
        else:
            return topic.endswith("/set")
        self._look_again()
        return False

    def _call(self) -> Call:
        return self._gate.receive(Question(sections.publishing, None, None), AGENT, None)

    def _publish(
        self, connection: MqttConnection, discovery: Discovery, refused: set[Scope]
    ) -> None:
        """Each value that goes out is audited, and so is each scope when it is first refused."""
        call = self._call()
        found: sections.Sections = sections.publishing.handler(
            call, NoArguments(), history=self._history, ready=not self._problems()
        )
        entities: dict[str, tuple[Scope, Entity]] = {}
        for scope, shown in found.items():
            if not isinstance(shown, Denial):
                refused.discard(scope)
                entities |= {self._topics.of(each.key, "state"): (scope, each) for each in shown}
            elif scope not in refused:
                refused.add(scope)
                call.record(None, shown)
        for topic, payload in discovery.update([entity for _, entity in entities.values()]):
            connection.send(topic, payload, retained=True)
            if sent := entities.get(topic):
                call.record(sent[1].node_id, None, granted=f"granted: {sent[0]}")
        if Scope.EVENTS not in refused:
            for incident in reversed(sections.open_incidents(self._history, call, Scope.EVENTS)[0]):
                self._fire(connection, call, incident)

    def _fire(self, connection: MqttConnection, call: Call, incident: Event) -> None:
        if incident.event_id in self._fired or incident.timestamp_ms < self._fire_from_ms:
            return
        self._fired[incident.event_id] = None
        if len(self._fired) > _REMEMBERED_INCIDENTS:
            del self._fired[next(iter(self._fired))]
        payload = encode_redacted({"event_type": incident.kind} | sections.describe(incident))
        connection.send(self._topics.of(sections.INCIDENT_EVENT, "state"), payload, retained=False)
        call.record(incident.node_id, None, granted=f"granted: {Scope.EVENTS}")

    async def _obey(self, command: MqttMessage) -> None:
        topics = self._topics
        if (command.topic, command.payload) == (topics.of(sections.ACKNOWLEDGE, "set"), b"PRESS"):
            incidents, _ = sections.open_incidents(self._history, self._call(), Scope.ACKNOWLEDGE)
            for incident in incidents:
                await self._use(events.events_acknowledge, event_id=incident.event_id)
        elif command.topic == topics.of(sections.PAUSE, "set") and command.payload in (
            b"ON",
            b"OFF",
        ):
            await self._use(
                switches.policy_pause if command.payload == b"ON" else switches.policy_resume
            )

    async def _use(self, tool: Tool, **arguments: object) -> None:
        if not isinstance(pending := self._gate.run(tool, AGENT, None, arguments), bytes):
            await pending()
