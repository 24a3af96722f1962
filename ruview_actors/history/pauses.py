"""Puts each pause on record, so that its hole in history is not taken for a crash."""

import trio
from msgspec import UNSET

from ruview_actors.access.policy import Policy
from ruview_actors.access.switches import Switch
from ruview_actors.history.writer import HistoryWriter
from ruview_actors.household.falls import event_id
from ruview_actors.household.reports import Output
from ruview_actors.model.events import Event, EventKind
from ruview_actors.model.times import now_ms, to_ms
from supervisors import Child, Context


def pause_recorder(policy: Policy, writer: HistoryWriter) -> Child:
    def record(kind: EventKind, at_ms: int, terms: Switch) -> Event:
        event = Event(
            event_id=event_id(f"{kind} {at_ms}"),
            kind=kind,
            node_id=None,
            room=None,
            timestamp_ms=min(at_ms, now_ms()),
            simulated=writer.settings.demo,
            until_ms=terms.until_ms or UNSET,
            keep_falls=terms.keep_falls or UNSET,
        )
        output = Output()
        output.events.append((None, event))
        writer.backlog.add(output, {})
        return event

    async def run(context: Context[None]) -> None:
        context.started()
        told: Event | None = None  # the pause that has yet to be ended
        in_force: Switch | None = None

        def follow() -> None:
            nonlocal told, in_force
            pause = policy.rules.pause
            if pause and pause != in_force:
                told = record(EventKind.PAUSED, to_ms(pause.since_at) or now_ms(), pause)
            elif told and not pause:
                record(EventKind.RESUMED, told.until_ms or now_ms(), Switch())
                told = None
            in_force = pause

        with policy.listening(follow):
            follow()
            while writer.view.version is None:
                await writer.next_change().wait()
            # A pause may have ended while nothing ran.
            if not told and (last := writer.view.coverage.last_pause) and last.ended_ms is None:
                told = last.event
                follow()
            await trio.sleep_forever()

    return Child("pauses", run)
