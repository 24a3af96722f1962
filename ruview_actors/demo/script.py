"""The demo's day: who is where, second by second."""

import attrs

from ruview_actors.settings.config import NodeEntry, RoomEntry
from ruview_actors.settings.thresholds import Thresholds

LIVING_ROOM, BEDROOM, BATHROOM = 1, 2, 3
KITCHEN = 4  # behaves as real firmware does; the others tell more than RuView's own nodes can

NODES = {
    "1": NodeEntry("sofa"),
    "2": NodeEntry("bedside"),
    "3": NodeEntry("washbasin"),
    "4": NodeEntry("stock firmware"),
}
ROOMS = {
    "living room": RoomEntry(("1",), "living"),
    "bedroom": RoomEntry(("2",), "bedroom"),
    "bathroom": RoomEntry(("3",), "bathroom"),
    "kitchen": RoomEntry(("4",), "kitchen"),
}
HOLD_S = 2
THRESHOLDS = Thresholds(
    sleep_after_s=8,
    wake_after_s=2,
    distress_after_s=4,
    distress_calm_s=2,
    distress_warmup_s=4,
    room_idle_s=6,
    inactivity_baseline_s=9,
    no_movement_after_s=14,
    fall_hold_s=20,
    meeting_after_s=8,
    meeting_end_s=2,
    bed_after_s=10,
    bed_exit_after_s=1,
    night_starts="00:00",
    night_ends="00:00",
    transition_within_s=3,
    event_hold_s=5,
)


@attrs.frozen
class Scene:
    seconds: int
    node: int | None  # where everyone is; None when they are out
    posture: str = "standing"
    moving: bool = False
    persons: int = 1
    breathing_bpm: float = 15
    heart_bpm: float = 70
    falls: bool = False  # in its first packet


DAY = (
    Scene(1, LIVING_ROOM, breathing_bpm=16, heart_bpm=72),  # shows that it can tell stillness
    Scene(11, LIVING_ROOM, moving=True, breathing_bpm=16, heart_bpm=72),
    Scene(9, LIVING_ROOM, "lying", moving=True, breathing_bpm=26, heart_bpm=122, falls=True),
    Scene(6, LIVING_ROOM, "sitting", moving=True, breathing_bpm=19, heart_bpm=84),
    Scene(16, LIVING_ROOM, "sitting", persons=2, breathing_bpm=21, heart_bpm=74),
    Scene(5, LIVING_ROOM, moving=True),
    Scene(8, BATHROOM, moving=True),
    Scene(4, BEDROOM, moving=True),
    Scene(36, BEDROOM, "lying", breathing_bpm=12, heart_bpm=57),
    Scene(4, BEDROOM, "sitting", moving=True, heart_bpm=66),
    Scene(8, BATHROOM, moving=True),
    Scene(12, KITCHEN, moving=True),
    Scene(12, None),
    Scene(18, LIVING_ROOM, moving=True),
)
DAY_S = sum(scene.seconds for scene in DAY)


def scene_at(second: float) -> tuple[Scene, float]:
    """The scene, and the seconds since it began. The day repeats."""
    second %= DAY_S
    for scene in DAY[:-1]:
        if second < scene.seconds:
            return scene, second
        second -= scene.seconds
    return DAY[-1], second
