"""The household's events, as one of the owner's actors may hear them."""

import math
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import attrs
import trio

from ruview_actors.access.document import agent_name
from ruview_actors.access.rules import LOCAL, Identity
from ruview_actors.access.scopes import Scope
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.events import Event

if TYPE_CHECKING:
    from ruview_actors.bridge import Bridge

MAX_WAITING_EVENTS = 1024


@contextmanager
def following_events(bridge: "Bridge", agent: str) -> Iterator[AsyncIterator[Event]]:
    who, needs = Identity(agent_name(agent), LOCAL), (Scope.EVENTS,)
    authority = bridge.gate.authority
    denial = authority.deny(who, needs, None)
    reason = denial.reason if denial else "granted"
    authority.audit.record(who.agent, "events.follow", None, not denial, reason)
    if denial and not denial.temporary:
        raise Refusal(Code.POLICY_DENIED, denial.message)
    sender, receiver = trio.open_memory_channel[Event](math.inf)

    def offer(old: Event | None, event: Event) -> None:
        waiting = sender.statistics().current_buffer_used
        if old is None and waiting <= MAX_WAITING_EVENTS and not authority.deny(who, needs, None):
            granted = authority.granted(who.agent, needs)
            if event.subject.is_visible(granted):
                sender.send_nowait(event.shown(bridge.settings.time_zone, granted))

    with bridge.household.changes.listening(Event, offer):
        yield _Events(receiver)


@attrs.frozen
class _Events:
    _receiver: trio.MemoryReceiveChannel[Event]

    def __aiter__(self) -> "_Events":
        return self

    async def __anext__(self) -> Event:
        if self._receiver.statistics().current_buffer_used > MAX_WAITING_EVENTS:
            message = f"The reader fell over {MAX_WAITING_EVENTS} events behind, and missed some."
            raise Refusal(Code.LIMIT_EXCEEDED, message)
        return await self._receiver.receive()
