"""How long a reading stays fresh, and which source it may come from."""

import math
from collections import deque

from ruview_actors.model.readings import MAX_FRESH_S, MIN_FRESH_S, Source

# A node's own estimates outrank the server's, which outrank what MQTT relays.
RANKS = {Source.EDGE: 3, Source.RADAR: 3, Source.CSI: 2, Source.MQTT: 1, Source.BFLD: 0}
# Upstream's usual intervals, which stand in until one has been measured.
_USUAL_S = {Source.EDGE: 1.01, Source.RADAR: 1.01, Source.CSI: 0, Source.MQTT: 1, Source.BFLD: 1}


class Cadence:
    """Three usual intervals, within bounds. Usual is the second longest of the last seven,
    which neither packets that come in clusters nor one outage can skew.
    """

    def __init__(self, usual_s: float = 0) -> None:
        self.at = -math.inf
        self.fresh_for_s = max(3 * usual_s, MIN_FRESH_S)
        self._intervals: deque[float] = deque([usual_s], maxlen=7)

    def note(self, at: float) -> None:
        interval_s, self.at = at - self.at, at
        if 0 < interval_s <= MAX_FRESH_S:
            intervals = self._intervals
            intervals.append(interval_s)
            # A fast node stays at the floor, with no need to sort.
            if 3 * interval_s > MIN_FRESH_S or self.fresh_for_s > MIN_FRESH_S:
                usual_s = sorted(intervals)[-2]
                self.fresh_for_s = min(max(3 * usual_s, MIN_FRESH_S), MAX_FRESH_S)


def cadence_of(source: Source) -> Cadence:
    return Cadence(_USUAL_S[source])


class Channel:
    """One quantity of one node. It keeps to its best source for as long as that is fresh, so
    sources that disagree do not make it flap.
    """

    def __init__(self, mqtt_usual_s: float = _USUAL_S[Source.MQTT]) -> None:
        self._mqtt_usual_s = mqtt_usual_s
        self._source: Source | None = None
        self._cadence = Cadence()

    def accept(self, source: Source, at: float) -> float | None:
        """How long a reading from `source` stays fresh, or None if it is not wanted."""
        cadence = self._cadence
        if source is self._source:
            if at < cadence.at:
                return None
        else:
            outranked = self._source is not None and RANKS[source] < RANKS[self._source]
            if outranked and at <= cadence.at + cadence.fresh_for_s:
                return None
            usual_s = self._mqtt_usual_s if source is Source.MQTT else _USUAL_S[source]
            self._source = source
            cadence = self._cadence = Cadence(usual_s)
        cadence.note(at)
        return cadence.fresh_for_s
