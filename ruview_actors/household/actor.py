"""The household actor: a thin shell that feeds the state machine and publishes what it gives.

The machine is made inside each run. A restart restores what the last run saved, and then reads the
cache afresh, so that a report or a fall flag that was lost with the mailbox still counts.
"""

import logging
import math
import time
from collections import deque
from collections.abc import Callable

import trio
from msgspec import structs

from ruview_actors.access.policy import Policy
from ruview_actors.household.machine import Machine
from ruview_actors.household.memory import (
    Erasure,
    Expiry,
    Recollection,
    Saved,
    encode,
    node_key,
    saved_node_ids,
)
from ruview_actors.household.node import NodeState
from ruview_actors.household.reports import Output, Report
from ruview_actors.household.signs import sensor_report
from ruview_actors.household.snapshot import Snapshot
from ruview_actors.model.readings import Node, Primitive, Rate, Reading, Source, Upstream
from ruview_actors.sensing.cache import Cache, Changes, Roster
from ruview_actors.settings.resolved import Settings
from supervisors import Child, Context, Ref, Reply

logger = logging.getLogger(__name__)

_MAILBOX = 1024
_CLOCK_JUMP_S = 1.0
# A step this late means that the process was stopped, and what came meanwhile is still unread.
_STALL_S = 60.0
_OVERDUE_S = 1.0
_CRASHES_BEFORE_DOUBT = 3
_PUBLISHED_FOR_S = 150  # upstream repeats each state every 60 s; this allows for one lost message
_MOMENTARY = (Primitive.BED_EXIT, Primitive.MULTI_ROOM_TRANSITION)

_Amendment = Recollection | Erasure | Expiry
# A Reply asks for a checkpoint, and None only wakes the actor.
_Message = Node | Upstream | Reply[None] | None


class Household:
    """The one owner of rooms, falls and primitives. Read `snapshot`, or listen to `changes`."""

    def __init__(
        self,
        settings: Settings,
        cache: Cache,
        policy: Policy,
        record: Callable[[Output, Saved], None],
    ) -> None:
        """`record` is handed each step's output and changed records. It must not wait."""
        self._settings, self._cache, self._policy, self._record = settings, cache, policy, record
        self._ref: Ref[_Message] = Ref(capacity=_MAILBOX)
        cache.follower = self._ref
        self.changes = Changes()  # of NodeView and of Event
        self._saved: Saved = {}
        self._amendments: deque[_Amendment] = deque()  # they outlive a mailbox
        self._snapshot = Snapshot(settings.time_zone)
        self._valid_until = -math.inf
        self.watching_since_at = 0.0  # Unix seconds, with no break
        self._is_outdated = False
        self._crashes = 0  # in a row, with no checkpoint reached
        self._changed = trio.Event()

    def child(self) -> Child:
        return Child("household", self._run, ref=self._ref)

    @property
    def running(self) -> bool:
        return self._valid_until > -math.inf

    def snapshot(self, now: float) -> Snapshot:
        """While the actor is down or late, as after a freeze, nothing is known of the present."""
        return self._snapshot if now <= self._valid_until else self._snapshot.blinded()

    def next_change(self) -> trio.Event:
        """Is set when a node's presence or primitives, or the links, next change."""
        return self._changed

    def amend(self, amendment: _Amendment) -> None:
        self._amendments.append(amendment)
        self._ref.offer(None)

    def reconfigure(self) -> None:
        """Follow the rooms and rules that the settings now hold."""
        self._is_outdated = True
        self._wake()

    async def checkpoint(self) -> None:
        """Have all that was sensed so far handed to `record`. Raises CallError."""
        await self._ref.call(lambda reply: reply)

    async def _run(self, context: Context[_Message]) -> None:
        if self._crashes >= _CRASHES_BEFORE_DOUBT:
            logger.error("the household keeps failing, so it starts afresh with only its nodes")
            self._saved = {node_key(i): encode(NodeState(i)) for i in saved_node_ids(self._saved)}
        run = _Run(self._settings, self._saved)
        try:
            with self._policy.listening(self._wake):
                self._step(run, self._cached())
                context.started()
                while (batch := await context.receive_batch(run.due_at)) is not None:
                    self._step(run, batch)
                    if self._is_outdated:
                        run = self._start_afresh(run)
            self._step(run, [*self._cached(), Reply()])
        except Exception:
            self._crashes += 1
            raise
        finally:
            self._valid_until = -math.inf
            self._announce()

    def _start_afresh(self, old: "_Run") -> "_Run":
        self._is_outdated = False
        self._step(old, [Reply()])
        run = _Run(self._settings, self._saved)
        run.machine.carry_on(old.machine)
        gone = [i for i in old.machine.snapshot.nodes if i not in run.machine.snapshot.nodes]
        self._cache.ref.offer(Roster(forgotten=gone))
        self._step(run, [])
        self._announce()
        return run

    def _wake(self) -> None:
        self._ref.offer(None)

    def _cached(self) -> list[_Message]:
        return [*self._cache.upstreams.values(), *self._cache.nodes.values()]

    def _step(self, run: "_Run", batch: list[_Message]) -> None:
        machine, paused = run.machine, self._policy.rules.paused
        now = run.read_clock()
        known, unreached = len(machine.snapshot.nodes), machine.snapshot.unreached
        if machine.paused and not paused:
            machine.resume(now)
        amended = bool(self._amendments)
        while self._amendments:
            self._apply(machine, self._amendments.popleft())
        machine.set_away(self._policy.rules.away, now)
        replies = []
        for message in batch:
            if isinstance(message, Node):
                if Source.HOME_ASSISTANT in message.sources and message.node_id not in run.kinds:
                    continue  # it has been taken out of config.toml
                machine.report(message.node_id, run.report_of(message), now)
            elif isinstance(message, Upstream):
                machine.report_link(message, now)
            elif message is not None:
                replies.append(message)
        machine.advance(now)
        if paused and not machine.paused:
            machine.pause(now)
        if now >= machine.checkpoint_due_at:
            self._crashes = 0
        if replies or now >= machine.checkpoint_due_at:
            machine.checkpoint(now)
        self._snapshot, self._valid_until = machine.snapshot, run.due_at + _OVERDUE_S
        self.watching_since_at = machine.since_at
        if amended or known != len(machine.snapshot.nodes) or not run.has_sent_roster:
            missing = [i for i in machine.snapshot.nodes if i not in self._cache.nodes]
            run.has_sent_roster = not missing or self._cache.ref.offer(Roster(known=missing))
        self._publish(machine, unreached, amended)
        for reply in replies:
            reply.set(None)

    def _apply(self, machine: Machine, amendment: _Amendment) -> None:
        if isinstance(amendment, Recollection):
            machine.recall(amendment)
            return
        if isinstance(amendment, Expiry):
            machine.expire(amendment.proved_at)
            return
        machine.erase(amendment)
        if (node_id := amendment.node_id) and node_id not in machine.snapshot.nodes:
            self._saved.pop(node_key(node_id), None)
            self._cache.ref.send_nowait(Roster(forgotten=[node_id]))

    def _publish(self, machine: Machine, unreached: list[str], amended: bool) -> None:
        output = machine.take_output()
        if output.spans or output.events or output.views or amended:
            saved = machine.take_saved()
            self._saved |= saved
            self._record(output, saved)
        for old_event, event in output.events:
            self.changes.notify(old_event, event)
        for old_view, view in output.views:
            self.changes.notify(old_view, view)
        if output.views or unreached != machine.snapshot.unreached:
            self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()


class _Run:
    """One run's machine, and the clock that turns Trio's time into the machine's."""

    def __init__(self, settings: Settings, saved: Saved) -> None:
        self._event_hold_s = settings.config.primitives.event_hold_s
        self.kinds = settings.layout.kinds
        self._offset_s = time.time() - trio.current_time()
        self.machine = Machine(settings, trio.current_time() + self._offset_s, saved)
        self.has_sent_roster = False

    @property
    def due_at(self) -> float:
        """On Trio's clock, and late enough to have come on the machine's despite rounding."""
        machine = self.machine
        return min(machine.due_at, machine.checkpoint_due_at) - self._offset_s + 1e-6

    def read_clock(self) -> float:
        machine, now = self.machine, trio.current_time() + self._offset_s
        if now - machine.checkpoint_due_at > _STALL_S and not machine.paused:
            machine.pause(machine.now)
            machine.resume(now)
        if abs(jump_s := time.time() - now) > _CLOCK_JUMP_S:
            machine.advance(now)
            machine.set_clock(jump_s)
            self._offset_s += jump_s
            return machine.now
        return now

    def report_of(self, node: Node) -> Report:
        offset_s, heard, presence, fall = self._offset_s, node.heard, node.presence, node.last_fall
        heard_at = heard.at + offset_s if heard else 0
        read_at = presence.at + offset_s if presence else 0
        fresh_until_at = read_at + presence.fresh_for_s if presence else 0
        flagged_at, flag_stamp = (fall.at + offset_s, fall.timestamp_ms) if fall else (0, 0)
        if kind := self.kinds.get(node.node_id):
            fresh = presence and presence.fresh_for_s > 0 and presence.is_fresh(trio.current_time())
            on = presence.present if presence and fresh else None
            report = sensor_report(kind, on, read_at, fresh_until_at)
            return structs.replace(report, flagged_at=flagged_at, flag_stamp=flag_stamp)
        published = (
            {
                name: (
                    state,
                    at
                    + offset_s
                    + (self._event_hold_s if name in _MOMENTARY else _PUBLISHED_FOR_S),
                )
                for name, (state, at) in node.published.items()
            }
            if node.published
            else None
        )
        return Report(
            heard_at=heard_at,
            heard_until_at=heard_at + heard.fresh_for_s if heard else 0,
            read_at=read_at,
            fresh_until_at=fresh_until_at,
            present=bool(presence and presence.present),
            motion=presence.motion if presence else None,
            sources=presence.sources if presence else (),
            n_persons=presence.n_persons if presence else None,
            breathing_bpm=_bpm(node.breathing, heard),
            heart_bpm=_bpm(node.heart_rate, heard),
            flagged_at=flagged_at,
            flag_stamp=flag_stamp,
            published=published,
        )


def _bpm(rate: Rate | None, heard: Reading | None) -> float | None:
    return rate.bpm if rate and heard and rate.is_fresh(heard.at) else None
