"""One rate of one node, with its recent window."""

import math
from array import array
from bisect import bisect_left

from ruview_actors.model.readings import MAX_WINDOW_S, Rate, Source, Window
from ruview_actors.sensing.ingest.freshness import Channel
from ruview_actors.sensing.observations import Estimate, Observation

NOBODY_PRESENT = "nobody_present"
# Fast nodes are sampled evenly, which bounds the window at 1,264 samples.
_SAMPLES_PER_S = 2
_BURST = 64


class RateTrack:
    def __init__(self, previous: Rate | None) -> None:
        self._channel = Channel(mqtt_usual_s=5)
        self._window = previous.window if previous else Window()
        self._allowance, self._allowance_at = 0.0, -math.inf

    def read(
        self, estimate: Estimate, source: Source, seen: Observation, *, empty: bool
    ) -> Rate | None:
        """None if a better source has the floor."""
        if (fresh_for_s := self._channel.accept(source, seen.at)) is None:
            return None
        if empty:  # upstream holds its last estimate after the person has left
            estimate = Estimate(None, None, NOBODY_PRESENT, estimate.abstention)
        if estimate.bpm is not None:
            self._sample(seen.at, estimate.bpm)
        return Rate(
            at=seen.at,
            timestamp_ms=seen.timestamp_ms,
            fresh_for_s=fresh_for_s,
            bpm=estimate.bpm,
            confidence=estimate.confidence,
            reason=estimate.reason,
            abstention=estimate.abstention,
            window=self._window,
        )

    def _sample(self, at: float, bpm: float) -> None:
        if at < self._allowance_at:
            return
        earned = (at - self._allowance_at) * _SAMPLES_PER_S
        self._allowance, self._allowance_at = min(self._allowance + earned, _BURST), at
        if self._allowance >= 1:
            self._allowance -= 1
            start = bisect_left(self._window.times, at - MAX_WINDOW_S)
            times = array("d", self._window.times[start:])
            values = array("d", self._window.values[start:])
            times.append(at)
            values.append(bpm)
            self._window = Window(times, values)
