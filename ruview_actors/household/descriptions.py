"""Each primitive's rule in words, with the thresholds in force."""

import attrs

from ruview_actors.model.readings import Primitive
from ruview_actors.settings.thresholds import Thresholds


@attrs.frozen
class Description:
    component: str  # Home Assistant's kind of entity
    needs: tuple[str, ...]
    _rule: str

    def rule(self, thresholds: Thresholds) -> str:
        return self._rule.format_map(attrs.asdict(thresholds))


DESCRIPTIONS = {
    Primitive.SOMEONE_SLEEPING: Description(
        "binary_sensor",
        ("presence", "motion", "breathing"),
        "Present and still, breathing {sleep_breathing_min_bpm:g} to {sleep_breathing_max_bpm:g} "
        "a minute, for {sleep_after_s:g} s. Ends after {wake_after_s:g} s of movement.",
    ),
    Primitive.POSSIBLE_DISTRESS: Description(
        "binary_sensor",
        ("presence", "motion", "heart_rate"),
        "Moving, with a heart rate over {distress_multiple:g} times the usual, for "
        "{distress_after_s:g} s. Ends after {distress_calm_s:g} s without that.",
    ),
    Primitive.ROOM_ACTIVE: Description(
        "binary_sensor",
        ("presence", "motion"),
        "Present and moving. Ends after {room_idle_s:g} s of stillness.",
    ),
    Primitive.ELDERLY_INACTIVITY_ANOMALY: Description(
        "binary_sensor",
        ("presence", "motion"),
        "Still for over {inactivity_multiple:g} times the usual longest stillness of a day, "
        "which counts as at least {inactivity_baseline_s:g} s.",
    ),
    Primitive.NO_MOVEMENT: Description(
        "binary_sensor",
        ("presence", "motion"),
        "Present and motionless for {no_movement_after_s:g} s.",
    ),
    Primitive.FALL_RISK_ELEVATED: Description(
        "sensor",
        ("falls",),
        "A score of {fall_risk_score:g} or more out of 100. It is 100 for {fall_hold_s:g} s after "
        "a fall; otherwise 10 for each fall in the last day, and 10 for unsteady motion.",
    ),
    Primitive.MEETING_IN_PROGRESS: Description(
        "binary_sensor",
        ("presence", "motion", "head count"),
        "{meeting_persons} or more people, mostly still, for {meeting_after_s:g} s. "
        "Ends after {meeting_end_s:g} s with fewer.",
    ),
    Primitive.BATHROOM_OCCUPIED: Description(
        "binary_sensor", ("presence", "a room of kind bathroom"), "Presence in that room."
    ),
    Primitive.BED_EXIT: Description(
        "event",
        ("presence", "a room of kind bedroom"),
        "The room empties between {night_starts} and {night_ends}, after {bed_after_s:g} s or "
        "more occupied. Held for {event_hold_s:g} s.",
    ),
    Primitive.MULTI_ROOM_TRANSITION: Description(
        "event",
        ("presence", "two rooms"),
        "This room is entered within {transition_within_s:g} s of another emptying. "
        "Held for {event_hold_s:g} s.",
    ),
}
