"""Merges the observations of one node into its record."""

from typing import Any

from msgspec.structs import replace

from ruview_actors.model.readings import (
    HOME_ASSISTANT,
    MAX_FRESH_S,
    MIN_FRESH_S,
    Detail,
    Node,
    Presence,
    Reading,
    Signal,
    Source,
)
from ruview_actors.model.times import to_ms
from ruview_actors.sensing.ingest.freshness import Channel
from ruview_actors.sensing.ingest.presence import PresenceTrack
from ruview_actors.sensing.ingest.rates import NOBODY_PRESENT, RateTrack
from ruview_actors.sensing.observations import Observation

_Fields = dict[str, Any]


class Merger:
    def __init__(self, node: Node) -> None:
        """`node` is the last record, if this follows a crash."""
        self.node = node
        self._presence = PresenceTrack(node.verdicts)
        self._detail, self._scan = Channel(), Channel()
        self._breathing, self._heart_rate = RateTrack(node.breathing), RateTrack(node.heart_rate)

    def observe(self, seen: Observation) -> bool:
        """Return whether the record changed in a way that a later one must not hide."""
        old = self.node
        changes: _Fields = {}
        if seen.listing:
            changes["listing"] = seen.listing
        if seen.device:
            changes["device"] = seen.device
        if seen.source is Source.HOME_ASSISTANT:
            self._read_sensor(seen, changes)
        elif seen.source:
            self._read(seen, seen.source, changes)
        if seen.fall:
            stamp = to_ms(seen.fell_s) if seen.fell_s else seen.timestamp_ms
            changes["last_fall"] = Reading(at=seen.at, timestamp_ms=stamp, fresh_for_s=MAX_FRESH_S)
        if seen.primitives:
            kept = {name: old.published[name] for name in old.published.keys() - seen.primitives}
            news = {name: (state, seen.at) for name, state in seen.primitives.items() if state}
            changes["published"] = kept | news
            # A bare state has no time, so it is a sign of life only where there is no other.
            if old.presence is None and not seen.source and any(seen.primitives.values()):
                changes["heard"] = _reading(seen, MAX_FRESH_S)
        if changes:
            self.node = replace(old, **changes)
        return bool(seen.fall or seen.primitives) or _differs(old.presence, self.node.presence)

    def _read_sensor(self, seen: Observation, changes: _Fields) -> None:
        """An unavailable sensor has no reading at all, so that no `max_age_ms` revives one."""
        source, heard, presence = Source.HOME_ASSISTANT, self.node.heard, None
        if seen.present is not None:
            heard = _reading(seen, MAX_FRESH_S)
            presence = self._verdict(seen, source, seen.present, MAX_FRESH_S)
        elif heard:
            heard = replace(heard, fresh_for_s=-1)
        verdicts = (presence,) if presence else ()
        changes.update(heard=heard, presence=presence, verdicts=verdicts)
        changes.update(server=HOME_ASSISTANT, sources=(source,))

    def _read(self, seen: Observation, source: Source, changes: _Fields) -> None:
        node, at = self.node, seen.at
        if seen.present is not None and (fresh_for_s := self._presence.accept(source, at)):
            verdict = self._verdict(seen, source, seen.present, fresh_for_s)
            changes["presence"] = self._presence.add(verdict)
            changes["verdicts"] = self._presence.verdicts
        self._read_rates(seen, source, changes)
        has_detail = (source is Source.EDGE or source is Source.RADAR) and not seen.same_packet
        if has_detail and (fresh_for_s := self._detail.accept(source, at)):
            changes["detail"] = Detail(
                at=at,
                timestamp_ms=seen.timestamp_ms,
                fresh_for_s=fresh_for_s,
                fall_detected=seen.fall,
                motion_energy=seen.motion_energy,
                presence_score=seen.presence_score,
            )
        if seen.scan and (fresh_for_s := self._scan.accept(source, at)):
            n_frames = seen.scan.n_frames or (node.bfld.n_frames if node.bfld else 0) + 1
            changes["bfld"] = replace(seen.scan, fresh_for_s=fresh_for_s, n_frames=n_frames)
        if seen.rssi is not None:
            changes["signal"] = Signal(
                at=at, timestamp_ms=seen.timestamp_ms, fresh_for_s=MAX_FRESH_S, rssi=seen.rssi
            )
        if source not in node.sources:
            changes["sources"] = (*node.sources, source)
        self._note_heard(seen, changes)

    def _note_heard(self, seen: Observation, changes: _Fields) -> None:
        """A node is heard for as long as any of its readings is fresh."""
        heard, mean_s = self.node.heard, self.node.interval_s
        interval_s = seen.at - heard.at if heard else 0
        if interval_s < 0:
            return
        lasts_s = MAX_FRESH_S if seen.fall and seen.present is None else MIN_FRESH_S
        for name in ("presence", "breathing", "heart_rate", "bfld"):
            if reading := changes.get(name) or getattr(self.node, name):
                lasts_s = max(lasts_s, reading.fresh_for_s - (seen.at - reading.at))
        changes["heard"] = _reading(seen, lasts_s)
        if 0 < interval_s <= MAX_FRESH_S and not seen.same_packet:
            changes["interval_s"] = 0.9 * mean_s + 0.1 * interval_s if mean_s else interval_s

    def _verdict(
        self, seen: Observation, source: Source, present: bool, fresh_for_s: float
    ) -> Presence:
        n_persons, listing = seen.n_persons, self.node.listing
        if n_persons is None and source is Source.CSI and listing:
            recent = seen.at - listing.polled_at <= MAX_FRESH_S
            n_persons = listing.n_persons or None if recent else None
        return Presence(
            at=seen.at,
            timestamp_ms=seen.timestamp_ms,
            fresh_for_s=fresh_for_s,
            present=present,
            n_persons=(None if n_persons is None else max(n_persons, 1)) if present else 0,
            confidence=seen.confidence,
            motion=seen.motion,
            sources=(source,),
        )

    def _read_rates(self, seen: Observation, source: Source, changes: _Fields) -> None:
        node = self.node
        presence: Presence | None = changes.get("presence", node.presence)
        # "Nobody, but motion" is what real firmware says of someone at rest, so its rates are kept.
        empty = bool(
            presence and not (presence.present or presence.motion) and presence.is_fresh(seen.at)
        )
        for name, track, estimate, old in (
            ("breathing", self._breathing, seen.breathing, node.breathing),
            ("heart_rate", self._heart_rate, seen.heart_rate, node.heart_rate),
        ):
            if estimate and (rate := track.read(estimate, source, seen, empty=empty)):
                changes[name] = rate
            elif empty and old and old.reason != NOBODY_PRESENT and "presence" in changes:
                changes[name] = replace(
                    old,
                    at=seen.at,
                    timestamp_ms=seen.timestamp_ms,
                    bpm=None,
                    confidence=None,
                    reason=NOBODY_PRESENT,
                )


def _reading(seen: Observation, fresh_for_s: float) -> Reading:
    return Reading(at=seen.at, timestamp_ms=seen.timestamp_ms, fresh_for_s=fresh_for_s)


def _differs(old: Presence | None, new: Presence | None) -> bool:
    if old is None or new is None:
        return old is not new
    return (old.present, old.motion, old.n_persons) != (new.present, new.motion, new.n_persons)
