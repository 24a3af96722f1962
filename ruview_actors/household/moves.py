"""Moves between the configured rooms: a bed that is left, and one room entered from another."""

from collections import deque

from ruview_actors.household.rooms import Place
from ruview_actors.settings.resolved import Settings

_RECENT_MOVES = 64


class Moves:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._known: set[Place] = set()  # the rooms that are occupied or empty
        self._recent: deque[Place] = deque(maxlen=_RECENT_MOVES)  # seen to fill or empty

    def has_known_neighbour(self, place: Place) -> bool:
        return len(self._known) > (place in self._known)

    def note(self, place: Place, was: bool | None, arrived_at: float, now: float) -> list[Place]:
        """Follow a room that was just judged. Return the others whose primitives that changes."""
        state, known = place.state, self._known
        others: list[Place] = []
        if (state.occupied is not None) is not (place in known):
            known ^= {place}
            if len(rest := known - {place} if len(known) <= 2 else set()) == 1:
                others += rest  # it has gained or lost its only neighbour
        if state.occupied:
            state.bed_exit_at = min(state.bed_exit_at, now) if was else 0
        if state.occupied is None or was is not (not state.occupied) or not state.since_exact:
            return others
        if not state.occupied and place.entry and place.entry.kind == "bedroom":
            state.note_bed_exit(arrived_at, now, self._settings)
        within_s = self._settings.config.primitives.transition_within_s
        for other in self._recent:
            # Sensors overlap and lag, so either room may change first.
            near = abs(other.state.since_at - state.since_at) <= within_s
            if near and other.state.occupied is (not state.occupied):
                entered = place if state.occupied else other
                entered.state.entered_from_at = now
                others += [] if entered is place else [other]
        if place in self._recent:
            self._recent.remove(place)
        self._recent.append(place)
        return others
