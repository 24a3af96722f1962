"""One node's presence, from the verdicts of all its sources.

- Of the fresh verdicts, any that senses someone wins.
- Real firmware's motion flag is always on. So beside a source that has reported someone still, one
  that never has says nothing of their motion.
- "Nobody" is only as strong as its weakest source: one that says motion makes it weak.
"""

from msgspec.structs import replace

from ruview_actors.model.readings import Presence, Source
from ruview_actors.sensing.ingest.freshness import RANKS, Cadence, cadence_of


class PresenceTrack:
    def __init__(self, verdicts: tuple[Presence, ...]) -> None:
        self._verdicts = {verdict.sources[0]: verdict for verdict in verdicts}
        self._cadences: dict[Source, Cadence] = {}
        self._told_stillness: set[Source] = set()

    @property
    def verdicts(self) -> tuple[Presence, ...]:
        return tuple(self._verdicts.values())

    def accept(self, source: Source, at: float) -> float | None:
        """How long a verdict from `source` stays fresh, or None if it has given a newer one."""
        if (cadence := self._cadences.get(source)) is None:
            cadence = self._cadences[source] = cadence_of(source)
        if at < cadence.at:
            return None
        cadence.note(at)
        return cadence.fresh_for_s

    def add(self, verdict: Presence) -> Presence:
        """Return the node's presence, given this verdict of one source."""
        source = verdict.sources[0]
        self._verdicts[source] = verdict
        if verdict.present and verdict.motion is False:
            self._told_stillness.add(source)
        if len(self._verdicts) == 1:
            return verdict
        now = max([each.at for each in self._verdicts.values()])
        fresh = [each for each in self._verdicts.values() if each.is_fresh(now)]
        fresh.sort(key=self._weight, reverse=True)
        best = fresh[0]
        motion = best.motion
        if not best.present:
            motion = any(each.motion for each in fresh) or motion
        elif self._told_stillness and best.sources[0] not in self._told_stillness:
            motion = None
        newest = max([each for each in fresh if each.present is best.present], key=_time)
        return replace(
            best,
            at=newest.at,
            timestamp_ms=newest.timestamp_ms,
            fresh_for_s=max([each.fresh_for_s - (newest.at - each.at) for each in fresh]),
            motion=motion,
            sources=tuple([each.sources[0] for each in fresh]),
        )

    def _weight(self, verdict: Presence) -> tuple[bool, bool, int]:
        source = verdict.sources[0]
        return verdict.present, source in self._told_stillness, RANKS[source]


def _time(verdict: Presence) -> float:
    return verdict.at
