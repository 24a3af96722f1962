"""Turns cache writes and passing time into observations and history. It does no I/O."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import UNSET

from ruview_actors.history.clock import Clock
from ruview_actors.history.falls import Fall
from ruview_actors.history.minutes import RECORDER, Figure, Slice
from ruview_actors.history.rooms import Occupancy, Room, occupancy, room_of, rooms_of
from ruview_actors.history.track import Change, Runs, Track
from ruview_actors.model.events import SILENCE, STAY, Event, Observation, Subject
from ruview_actors.model.readings import LinkState, Node, Presence, Reading, Upstream
from ruview_actors.settings.recording import EventKind
from ruview_actors.settings.resolved import Settings

# A link that is back sooner than this was never lost.
LINK_GRACE_S = 5.0
# Ticks further apart than this mean that the process was stopped, and recorded nothing.
_STALL_S = 60.0


class Observer:
    """Lives for one unbroken stretch of watching. A pause ends it, and a new one follows."""

    def __init__(
        self, settings: Settings, clock: Clock, now: float, emit: Callable[[Observation], None]
    ) -> None:
        self._settings = settings
        self._history = settings.config.history
        self._clock = clock
        self._emit = emit
        self.started_at = self._ticked_at = now
        self._anyone_heard_at = -math.inf
        self.tracks: dict[str, Track] = {}
        self._falls: dict[str, Fall] = {}
        self._claims: dict[tuple[Subject, str], bool] = {}
        self._rooms: dict[str, Room] = {}  # by node
        self._arrivals: dict[Room, Change] = {}
        self._unsettled: set[Room] = set()  # those that may turn empty as time passes
        self._links_up: dict[tuple[str, str], Upstream] = {}
        self._links_down: dict[tuple[str, str], tuple[Upstream, float]] = {}
        self._recording = Runs()
        # Nodes that are not silent. A configured node that never reports is missed too.
        expected = (node_id for room in rooms_of(settings.layout, ()) for node_id in room.nodes)
        self._heard_at = dict.fromkeys(expected, now)

    def has_live_nodes(self, now: float) -> bool:
        return now - self._anyone_heard_at < self._history.silent_after_s

    def is_starting(self, now: float) -> bool:
        """Whether it is too soon to call a node silent that has not spoken yet."""
        return now - self.started_at < self._history.silent_after_s

    def expect(self, node: Node) -> None:
        """Take up a node that was known before this stretch began."""
        if not node.simulator:
            self._heard_at[node.node_id] = self.started_at
            self._primitives_changed(_NOTHING, node, self.started_at)

    def node_changed(self, old: Node | None, new: Node, now: float) -> None:
        """Runs at every frame."""
        if new.simulator:
            return
        old = old or _NOTHING
        node_id = new.node_id
        if new.last_fall and new.last_fall is not old.last_fall:
            self.flagged(node_id, new.last_fall)
        if new.heard and new.heard is not old.heard:
            self._heard(node_id, new.heard.at)
        if new.presence and new.presence is not old.presence:
            self._sensed(node_id, new.presence)
        if new.primitives is not old.primitives:
            self._primitives_changed(old, new, now)
        if self._history.record_vitals and (track := self.tracks.get(node_id)):
            if new.breathing is not old.breathing:
                track.observe_rate(Figure.BREATHING, new.breathing)
            if new.heart_rate is not old.heart_rate:
                track.observe_rate(Figure.HEART_RATE, new.heart_rate)

    def _primitives_changed(self, old: Node, node: Node, now: float) -> None:
        for name, state in node.primitives.items():
            if state is not old.primitives.get(name) and (on := state.active) is not None:
                kind, details = EventKind.PRIMITIVE, {"primitive": name.value, "active": on}
                self._claim_of_node(node.node_id, name.value, on, kind, now, **details)

    def link_changed(self, link: Upstream, now: float) -> None:
        key = (link.kind, link.name)
        if link.state is LinkState.CONNECTED:
            self._links_down.pop(key, None)
            self._links_up[key] = link
            self._claim_of_link(link, False, now)
        elif link.state is LinkState.RECONNECTING or not link.optional:
            self._links_up.pop(key, None)
            self._links_down.setdefault(key, (link, now))

    def tick(self, now: float) -> None:
        if now - self._ticked_at > _STALL_S:
            # What came meanwhile still waits in the sockets, so nothing can be judged yet.
            self.started_at = self._ticked_at = now
            return
        self._recording.cover(self._clock.second(self._ticked_at), self._clock.second(now))
        self._ticked_at = now
        for link, since in self._links_down.values():
            if now - since >= LINK_GRACE_S:
                self._claim_of_link(link, True, since)
        deadline = now - self._history.silent_after_s
        for node_id in [node_id for node_id, at in self._heard_at.items() if at <= deadline]:
            at = self._heard_at.pop(node_id)
            self._claim_of_node(node_id, SILENCE, True, EventKind.NODE_SILENT, at)
        for room in tuple(self._unsettled):
            self._settle(room, now)

    def deny_outages(self, now: float) -> None:
        """Say afresh what is up: the process that recorded before may have lost it alone."""
        self._claims = {key: on for key, on in self._claims.items() if on or key[1] == STAY}
        for node_id, at in self._heard_at.items():
            if at > self.started_at:
                self._claim_of_node(node_id, SILENCE, False, EventKind.NODE_BACK, now)
        for link in self._links_up.values():
            self._claim_of_link(link, False, now)

    def take_slices(self, now: float) -> Iterator[Slice]:
        """The history gathered since the last call, up to the tick at `now`."""
        yield Slice(RECORDER, self._clock.ms(now), {Figure.KNOWN: self._recording.take()})
        for track in self.tracks.values():
            piece = track.take(now)
            if piece.means or any(piece.runs.values()):
                yield piece

    def clock_jumped(self, now: float) -> None:
        self.started_at = now
        self._recording = Runs()
        for track in self.tracks.values():
            track.restart_counting()

    def room(self, node_id: str) -> Room:
        if (room := self._rooms.get(node_id)) is None:
            room = self._rooms[node_id] = room_of(self._settings.layout, node_id)
        return room

    def tracks_of(self, room: Room) -> list[Track]:
        return [track for node_id in room.nodes if (track := self.tracks.get(node_id))]

    def state_of(self, room: Room, now: float) -> tuple[Occupancy, Change | None]:
        tracks = self.tracks_of(room)
        state, change = occupancy(tracks, now)
        if state is Occupancy.EMPTY and len(tracks) < len(room.nodes) and self.is_starting(now):
            return Occupancy.UNKNOWN, None  # the node that senses someone may not have spoken yet
        if state is Occupancy.OCCUPIED:
            # A stay can pass from node to node. Part of a room has only its own nodes' stays.
            change = self._arrivals.get(room, change)
        return state, change

    def flagged(self, node_id: str, packet: Reading) -> None:
        unix_ms = self._clock.ms(packet.at)
        fall = self._falls.get(node_id)
        if fall and fall.includes(unix_ms):
            fall.flag(unix_ms)
            self._report(node_id, fall, is_new=False)
        else:
            fall = self._falls[node_id] = Fall(self._event(EventKind.FALL, node_id, packet.at))
            self._report(node_id, fall, is_new=True)

    def _report(self, node_id: str, fall: Fall, *, is_new: bool) -> None:
        self._emit(Observation(fall.event, Subject((node_id,)), EventKind.FALL, is_new))

    def _heard(self, node_id: str, at: float) -> None:
        if self._heard_at.get(node_id, -math.inf) <= self.started_at:
            self._claim_of_node(node_id, SILENCE, False, EventKind.NODE_BACK, at)
        self._heard_at[node_id] = self._anyone_heard_at = at

    def _sensed(self, node_id: str, presence: Presence) -> None:
        at = presence.at
        if track := self.tracks.get(node_id):
            if presence.present and not track.holds(at):
                # The hold may have run out since the last tick.
                self._settle(self.room(node_id), at)
            arrival, departure = track.arrival, track.departure
            track.observe(presence)
            if track.arrival is not arrival:
                self._arrived(track)
            elif track.departure is not departure:
                self._unsettled.add(self.room(node_id))
        else:
            hold_s = self._history.departure_hold_s
            track = self.tracks[node_id] = Track(node_id, presence, self._clock, hold_s)
            self._unsettled.add(self.room(node_id))
            if presence.present:
                self._arrived(track)
        if (fall := self._falls.get(node_id)) and fall.watch(presence, self._clock.ms(at)):
            self._report(node_id, fall, is_new=False)

    def _arrived(self, track: Track) -> None:
        room, arrival = self.room(track.node_id), track.arrival
        if not any(
            other is not track and other.holds(arrival.at) for other in self.tracks_of(room)
        ):
            self._arrivals[room] = arrival
            self._claim_of_room(room, track, EventKind.ARRIVED, arrival)

    def _settle(self, room: Room, now: float) -> None:
        if room not in self._unsettled:
            return
        tracks = self.tracks_of(room)
        state, change = self.state_of(room, now)
        if state is Occupancy.EMPTY and change:
            # A restart must not turn a flicker into a departure.
            if change.seen or now - change.at >= self._history.departure_hold_s:
                last = next(track for track in tracks if track.departure is change)
                self._claim_of_room(room, last, EventKind.LEFT, change)
                self._unsettled.discard(room)
        elif all(track.latest.present for track in tracks):
            self._unsettled.discard(room)

    def _claim_of_room(self, room: Room, cause: Track, kind: EventKind, change: Change) -> None:
        on, after_gap = kind is EventKind.ARRIVED, UNSET if change.seen else True
        subject = Subject(room.nodes)
        self._claim(subject, STAY, on, kind, cause.node_id, change.at, after_gap=after_gap)

    def _claim_of_node(
        self, node_id: str, topic: str, on: bool, kind: EventKind, at: float, **details: Any
    ) -> None:
        self._claim(Subject((node_id,)), topic, on, kind, node_id, at, **details)

    def _claim_of_link(self, link: Upstream, lost: bool, at: float) -> None:
        kind = EventKind.UPSTREAM_LOST if lost else EventKind.UPSTREAM_BACK
        name = f"{link.kind} {link.name}".strip()
        self._claim(Subject(server=link.server), name, lost, kind, None, at, upstream=name)

    def _claim(
        self,
        subject: Subject,
        topic: str,
        on: bool,
        kind: EventKind,
        node_id: str | None,
        at: float,
        **details: Any,
    ) -> None:
        if self._claims.get((subject, topic)) is not on:
            self._claims[subject, topic] = on
            self._emit(Observation(self._event(kind, node_id, at, **details), subject, topic, on))

    def _event(self, kind: EventKind, node_id: str | None, at: float, **details: Any) -> Event:
        return Event.new(
            kind=kind,
            node_id=node_id,
            room=None if node_id is None else self.room(node_id).name,
            timestamp_ms=self._clock.ms(at),
            simulated=self._settings.demo,
            **details,
        )


_NOTHING = Node(node_id="", server="")
