"""Where the last sign of life was, and whether a door has opened since."""

from msgspec import Struct

# Whoever goes out is still sensed by the door for a moment.
_LEAVING_S = 30
# A door after this much quiet lets someone in, if anything then moves.
_COMING_IN_AFTER_S = 300


class Whereabouts(Struct, omit_defaults=True, gc=False):
    room: str = ""
    node_id: str = ""
    entered_at: float = 0  # the first sign there since any elsewhere, or a door
    door_at: float = 0  # 0 once someone has been sensed inside since
    coming_in: bool = False

    def note_door(self, quiet_s: float, now: float) -> None:
        same_passage = now - self.door_at < _LEAVING_S
        self.coming_in = quiet_s >= _COMING_IN_AFTER_S or (self.coming_in and same_passage)
        self.door_at = now

    def note_movement(self, room: str, node_id: str, now: float) -> None:
        if room != self.room or self.door_at:
            self.room, self.entered_at = room, now
        self.node_id = node_id
        if self.coming_in or now - self.door_at > _LEAVING_S:
            self.door_at, self.coming_in = 0, False
