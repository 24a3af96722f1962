"""Breathing and heart rate."""

from bisect import bisect_left
from typing import Annotated, Any, TypeVar

import attrs
from msgspec import UNSET, Meta, UnsetType

from ruview_actors.access.scopes import Scope
from ruview_actors.household.snapshot import held_presence
from ruview_actors.model.readings import MAX_WINDOW_S, Node, Presence, Rate, Reading
from ruview_actors.sensing.ingest.rates import NOBODY_PRESENT
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, tool
from ruview_actors.tools.reading import (
    Fresh,
    ReadArguments,
    Unknown,
    age_ms,
    is_fresh,
    is_simulated,
    unknown,
)

R = TypeVar("R", bound=Reading)

_NOT_SENSED_NOW = "not_sensed_now"
_UNSTEADY_SPREAD = 1 / 3  # of the median, between the first and the last decile
_CLOCK_SLACK_S = 0.05


@attrs.define(kw_only=True)
class RateArguments(ReadArguments):
    window_s: Annotated[
        float | None,
        Meta(gt=0, le=MAX_WINDOW_S, description="Give the median over this many recent seconds."),
    ] = None


class RateAnswer(Fresh, kw_only=True):
    confidence: float | None
    reason: str | UnsetType = UNSET  # why the rate is null
    abstention_reason: str | UnsetType = UNSET  # RuView's own, if it withholds the rate
    window_s: float | UnsetType = UNSET
    samples: int | UnsetType = UNSET
    min: float | UnsetType | None = UNSET
    max: float | UnsetType | None = UNSET
    unsteady: bool | UnsetType = UNSET  # the samples disagree too much to be one rate


class Breathing(RateAnswer, kw_only=True):
    breathing_rate_bpm: float | None


class HeartRate(RateAnswer, kw_only=True):
    heartrate_bpm: float | None


class AllVitals(Fresh, kw_only=True):
    breathing_rate_bpm: float | None
    heartrate_bpm: float | None
    reason: str | UnsetType = UNSET  # why a rate is null; breathing's if both are
    abstention_reason: str | UnsetType = UNSET
    presence: bool | None
    fall_detected: bool | None
    last_fall_ms: int | None
    motion: bool | None
    n_persons: int | None
    motion_energy: float | None
    presence_score: float | None
    rssi: float | None
    confidence: float | None


@tool("vitals.get_breathing", "Breathing rate", Scope.BREATHING, reach=Reach.NODE)
def get_breathing(call: Call, node: Node, arguments: RateArguments) -> Breathing | Unknown:
    """Breaths a minute at a node, now or as the median over `window_s`.

    A null rate comes with a `reason` and never means that breathing has stopped. These are rough
    radio estimates, not medical ones. Ask for 30 s or more, and do not quote an `unsteady` rate.
    """
    rate = node.breathing
    if rate is None or not is_fresh(call, rate, arguments.max_age_ms):
        return unknown(call, node, rate, arguments.max_age_ms)
    bpm, fields = _rate_fields(call, node, rate, arguments.window_s)
    return Breathing(breathing_rate_bpm=bpm, **fields)


@tool("vitals.get_heart_rate", "Heart rate", Scope.HEART_RATE, reach=Reach.NODE)
def get_heart_rate(call: Call, node: Node, arguments: RateArguments) -> HeartRate | Unknown:
    """Heartbeats a minute at a node, now or as the median over `window_s`.

    A null rate comes with a `reason` and never means that the heart has stopped. These are rough
    radio estimates, not medical ones. Ask for 30 s or more, and do not quote an `unsteady` rate.
    """
    rate = node.heart_rate
    if rate is None or not is_fresh(call, rate, arguments.max_age_ms):
        return unknown(call, node, rate, arguments.max_age_ms)
    bpm, fields = _rate_fields(call, node, rate, arguments.window_s)
    return HeartRate(heartrate_bpm=bpm, **fields)


@tool("vitals.get_all", "All vitals", Scope.VITALS, reach=Reach.NODE)
def get_all(call: Call, node: Node, arguments: ReadArguments) -> AllVitals | Unknown:
    """Both rates with presence, motion and the fall flag of a node. Null means not known.

    RuView's default firmware never flags a fall and always says `motion`, so neither shows that
    all is well. `last_fall_ms` is the Unix time of the latest fall. `motion_energy` and
    `presence_score` are unbounded, and are not probabilities.
    """

    def fresh(reading: R | None) -> R | None:
        return reading if reading and is_fresh(call, reading, arguments.max_age_ms) else None

    presence, detail, signal = fresh(node.presence), fresh(node.detail), fresh(node.signal)
    breathing, heart_rate = fresh(node.breathing), fresh(node.heart_rate)
    if not (parts := [part for part in (presence, breathing, heart_rate) if part]):
        last = node.presence or node.breathing or node.heart_rate
        return unknown(call, node, last, arguments.max_age_ms)
    view = call.view_of(node.node_id)
    present = held_presence(presence, view, call.now) if presence else None
    packet = presence if presence and presence.present is present else None
    held_count = view.n_persons if view and present else None
    oldest = min(parts, key=lambda part: part.at)
    breaths, why_no_breaths = _as_held(node.breathing, breathing, presence, present)
    beats, why_no_beats = _as_held(node.heart_rate, heart_rate, presence, present)
    abstention = (breathing and breathing.abstention) or (heart_rate and heart_rate.abstention)
    return AllVitals(
        node_id=node.node_id,
        timestamp_ms=oldest.timestamp_ms,
        age_ms=age_ms(call, oldest),
        simulated=is_simulated(call, node),
        breathing_rate_bpm=breaths,
        heartrate_bpm=beats,
        reason=why_no_breaths or why_no_beats or UNSET,
        abstention_reason=abstention or UNSET,
        presence=present,
        fall_detected=detail.fall_detected if detail else None,
        last_fall_ms=view.last_fall_ms if view else None,
        motion=presence.motion if presence else None,
        n_persons=packet.n_persons if packet else held_count,
        motion_energy=detail.motion_energy if detail else None,
        presence_score=detail.presence_score if detail else None,
        rssi=signal.rssi if signal else None,
        confidence=packet.confidence if packet else None,
    )


def _as_held(
    last: Rate | None, fresh: Rate | None, presence: Presence | None, present: bool | None
) -> tuple[float | None, str | None]:
    """A rate, or why there is none. Upstream goes on sending rates for an empty room, so they count
    only while someone is held to be there, or from a node that says nothing of presence.
    """
    if fresh is None:
        return None, "stale" if last else "no_data"
    if presence is None:
        return fresh.bpm, fresh.reason
    if present is False:
        return None, NOBODY_PRESENT
    if fresh.reason == NOBODY_PRESENT or (present is None and fresh.bpm is not None):
        return None, _NOT_SENSED_NOW
    return fresh.bpm, fresh.reason


def _rate_fields(
    call: Call, node: Node, rate: Rate, window_s: float | None
) -> tuple[float | None, dict[str, Any]]:
    presence = node.presence if node.presence and node.presence.is_fresh(rate.at) else None
    view = call.view_of(node.node_id)
    present = held_presence(presence, view, call.now) if presence else None
    bpm, reason = _as_held(rate, rate, presence, present)
    fields: dict[str, Any] = {
        "node_id": node.node_id,
        "timestamp_ms": rate.timestamp_ms,
        "age_ms": age_ms(call, rate),
        "simulated": is_simulated(call, node),
        "confidence": None if bpm is None else rate.confidence,
        "abstention_reason": rate.abstention or UNSET,
    }
    if window_s is not None:
        # The window ends at the reading, whose age the answer states, and lies within this stay.
        span_s = window_s
        if presence and view and view.when_last_fresh and view.since_ms:
            span_s = min(span_s, (rate.timestamp_ms - view.since_ms) / 1000 + _CLOCK_SLACK_S)
        start = bisect_left(rate.window.times, rate.at - span_s)
        values = sorted(rate.window.values[start:]) or ([] if bpm is None else [bpm])
        if presence and not present:
            values = []
        fields |= {"window_s": window_s, "samples": len(values), "min": None, "max": None}
        if values:
            bpm = round((values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2, 4)
            spread = values[-1 - len(values) // 10] - values[len(values) // 10]
            fields |= {
                "min": values[0],
                "max": values[-1],
                "unsteady": spread > bpm * _UNSTEADY_SPREAD,
            }
    if bpm is None:
        fields["reason"] = reason
    return bpm, fields
