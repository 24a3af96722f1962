"""Where the last sign of life was, and whether a door has opened since."""

from msgspec import Struct

# Whoever goes out is still sensed by the door for a moment.
_PASSAGE_S = 60
_STEP_S = 15  # in another room, only while a sensor lags
# A door after this much quiet lets someone in, if anything then moves.
_COMING_IN_AFTER_S = 300


class Whereabouts(Struct, omit_defaults=True, gc=False):
    node_id: str = ""
    entered_at: float = 0  # the first sign in its room since any elsewhere, or a door
    door_id: str = ""
    door_at: float = 0
    out: bool = False  # nobody has been sensed inside since
    coming_in: bool = False

    def note_door(self, door_id: str, quiet_s: float, now: float) -> None:
        if now - self.door_at > _PASSAGE_S:
            self.coming_in = quiet_s >= _COMING_IN_AFTER_S
        if not (self.coming_in and not self.out and now - self.door_at <= _PASSAGE_S):
            self.out = True  # or it only closes behind someone who has come in
        self.door_id, self.door_at = door_id, now

    def note_inside(self, node_id: str, now: float, *, same_room: bool, far: bool) -> None:
        """`far`: the door is known to be in another room."""
        if self.out or not same_room:
            self.entered_at = now
        self.node_id = node_id
        if self.out and (self.coming_in or now - self.door_at > (_STEP_S if far else _PASSAGE_S)):
            self.out = False
