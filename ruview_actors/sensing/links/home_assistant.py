"""The link actor of Home Assistant's WebSocket API."""

import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

import msgspec
import trio

from ruview_actors.access.policy import Policy
from ruview_actors.model.errors import ungrouped
from ruview_actors.model.readings import HOME_ASSISTANT, MAX_FRESH_S, Upstream
from ruview_actors.model.times import iso_utc, now_ms
from ruview_actors.network.failures import LinkError
from ruview_actors.sensing.cache import Cache
from ruview_actors.sensing.ingest.router import Router
from ruview_actors.sensing.links.reconnect import Link
from ruview_actors.sensing.links.websocket import open_messages
from ruview_actors.sensing.observations import Observation
from ruview_actors.sensing.wire.frames import MAX_MESSAGE_BYTES
from ruview_actors.sensing.wire.home_assistant import (
    LONGEST_LOOK_BACK_S,
    HomeAssistantMessage,
    PastStates,
    SensorStates,
    Update,
    decode_message,
)
from ruview_actors.sensing.wire.values import Malformed
from ruview_actors.settings.home_assistant import HomeAssistant
from ruview_actors.settings.resolved import Settings
from ruview_actors.settings.sensors import SensorEntry
from supervisors import Context

if TYPE_CHECKING:
    from ruview_actors.sensing.links.messages import Messages

TOKEN_REFUSED = 401  # the `status` of that LinkError
# States are put again while the link lives, so they lapse by themselves if it ever hangs.
RENEW_S = MAX_FRESH_S / 3
# Its history lags by the recorder's commit interval, so it is asked again.
LOOK_BACK_WAITS_S = (0.2, 10, 60)
_LOG_IN_S = 10.0
_UNWELCOME_S = 60
_NOT_HOME_ASSISTANT = "the peer is not Home Assistant; check url in [home_assistant]"


@asynccontextmanager
async def open_entities(
    entry: HomeAssistant, wanted: Mapping[str, object], max_bytes: int = MAX_MESSAGE_BYTES
) -> AsyncIterator[tuple[Update, "Messages"]]:
    """Log in and subscribe. Yields the snapshot, and the messages after it. Raises LinkError."""
    request = {"type": "subscribe_entities", **wanted}
    async with _open_asking(entry, request, max_bytes) as (answer, messages):
        yield answer.event or Update(), messages


async def _past_states(entry: HomeAssistant, entity_id: str, since_s: float) -> PastStates:
    """On a connection of its own, so that a slow or huge answer costs no live change."""
    request = {
        "type": "history/history_during_period",
        "entity_ids": [entity_id],
        "start_time": iso_utc(int(since_s * 1000)),
        "minimal_response": True,
        "no_attributes": True,
    }
    async with _open_asking(entry, request, MAX_MESSAGE_BYTES) as (answer, _):
        return answer.result or {}


@asynccontextmanager
async def _open_asking(
    entry: HomeAssistant, request: Mapping[str, object], max_bytes: int
) -> AsyncIterator[tuple[HomeAssistantMessage, "Messages"]]:
    try:
        async with open_messages(entry.url or "", None, "/api/websocket", max_bytes) as messages:
            answer = None
            with trio.move_on_after(_LOG_IN_S):
                answer = await _ask(messages, entry.token, request)
            if answer is None:
                raise LinkError("no answer in time")
            yield answer, messages
    except LinkError as error:
        if error.status == 404:
            raise LinkError(_NOT_HOME_ASSISTANT) from None
        if error.status in (401, 403):
            raise LinkError("Home Assistant refused the token", TOKEN_REFUSED) from None
        raise


async def _ask(
    messages: "Messages", token: str | None, request: Mapping[str, object]
) -> HomeAssistantMessage:
    # The token goes only to a peer that greets us as Home Assistant does.
    answers = {
        "auth_required": {"type": "auth", "access_token": token},
        "auth_ok": {"id": 1, **request},
        "result": None,
    }
    while True:
        try:
            message = decode_message(await anext(messages))
        except Malformed:
            raise LinkError(_NOT_HOME_ASSISTANT) from None
        if message.event is not None or message.result is not None:
            return message
        if message.type == "auth_invalid":
            raise LinkError("", TOKEN_REFUSED)
        if message.type not in answers:
            raise LinkError(_NOT_HOME_ASSISTANT)
        if not message.success:
            raise LinkError(f"Home Assistant refused {request['type']}")
        if answer := answers[message.type]:
            await messages.send(msgspec.json.encode(answer).decode())


class HomeAssistantLink:
    def __init__(
        self,
        settings: Settings,
        router: Router,
        cache: Cache,
        policy: Policy,
        unwatched_since_ms: Callable[[], int | None],
    ) -> None:
        """`unwatched_since_ms` tells, once history is open, of the gap before this start."""
        self._unwatched_since_ms: Callable[[], int | None] | None = unwatched_since_ms
        self._settings, self._router, self._policy = settings, router, policy
        self._entry, self._counts = settings.config.home_assistant, cache.counts
        self._states = SensorStates()
        self._unwelcome = False
        self._renewal = trio.CancelScope()
        address = self._entry.url or ""
        upstream = Upstream(
            kind="home_assistant",
            name="",
            address=address,
            server=HOME_ASSISTANT,
            optional=not settings.config.sensors,
        )
        self._link = Link(upstream, cache)

    async def run(self, context: Context[None]) -> None:
        self._states.follow(self._settings.config.sensors, now_ms())
        await self._deliver(self._states.lose(trio.current_time(), now_ms()))
        # What was sensed in a pause went no further, so each state is put again at its end.
        with self._policy.listening(self._renew):
            await self._link.run(context, self._connect_and_read, self._pause)

    def _renew(self) -> None:
        self._renewal.cancel()

    async def _pause(self, seconds: float) -> None:
        # Home Assistant raises a notice at each failed login, and may ban the address.
        await trio.sleep(_UNWELCOME_S if self._unwelcome else seconds)

    async def _connect_and_read(self) -> None:
        states, sensors, self._unwelcome = self._states, self._settings.config.sensors, False
        states.follow(sensors, now_ms())
        await self._link.report(optional=not sensors)
        if not sensors:  # an empty list would subscribe to everything
            return
        try:
            wanted = {"entity_ids": [sensor.entity for sensor in sensors.values()]}
            async with open_entities(self._entry, wanted) as (snapshot, messages):
                snapshot.removed = [i for i in wanted["entity_ids"] if i not in snapshot.added]
                await self._deliver(states.read(snapshot, trio.current_time(), now_ms()))
                await self._link.connected()
                with ungrouped():
                    async with trio.open_nursery() as nursery:
                        nursery.start_soon(self._look_back)
                        await self._follow(messages, sensors)
                        nursery.cancel_scope.cancel()
        except LinkError as error:
            self._unwelcome = error.status == TOKEN_REFUSED
            await self._deliver(states.lose(trio.current_time(), now_ms()))
            raise

    async def _look_back(self) -> None:
        """Flag the falls that came and went while nobody listened."""
        states = self._states
        for wait_s in LOOK_BACK_WAITS_S:
            await trio.sleep(wait_s)
            if self._unwatched_since_ms and (since_ms := self._unwatched_since_ms()):
                states.look_back_to(since_ms / 1000)
                self._unwatched_since_ms = None  # it is nothing to a sensor that is added later
            for entity_id, settled_s in states.unsettled().items():
                since_s, past = max(settled_s, time.time() - LONGEST_LOOK_BACK_S), {}
                with suppress(LinkError):  # it may keep no history; a button needs none
                    past = await _past_states(self._entry, entity_id, since_s)
                await self._deliver(states.read_past(past, trio.current_time(), now_ms()))

    async def _follow(self, messages: "Messages", sensors: Mapping[str, SensorEntry]) -> None:
        """Until config.toml names other sensors. They are renewed in turn, to stall no reader."""
        step_s, renewed_at = RENEW_S / len(sensors), trio.current_time()
        rules = self._policy.rules
        while self._settings.config.sensors == sensors:
            await self._read_until(renewed_at + step_s, messages)
            now = trio.current_time()
            due = max(1, int((now - renewed_at) / step_s))
            renewed_at = min(now, renewed_at + due * step_s)
            count = due if rules is self._policy.rules else len(sensors)
            rules = self._policy.rules
            await self._deliver(self._states.repeat(count, now, now_ms()))

    async def _read_until(self, renew_at: float, messages: "Messages") -> None:
        rules = self._policy.rules
        while rules is self._policy.rules:
            with trio.move_on_at(renew_at) as self._renewal:
                message = await anext(messages)
            if self._renewal.cancelled_caught:
                return
            try:
                update = decode_message(message).event
            except Malformed:  # a change may have been missed, and only a snapshot can tell
                self._counts["malformed"] += 1
                raise LinkError("Home Assistant sent a message that cannot be read") from None
            if update:
                await self._deliver(self._states.read(update, trio.current_time(), now_ms()))

    async def _deliver(self, news: Iterable[Observation]) -> None:
        rules = self._policy.rules
        self._states.hears_falls = not rules.paused or rules.keep_falls
        self._states.resumed_at = self._policy.resumed_at
        for seen in list(news):
            await self._router.deliver("", seen)
