"""How duty passes between the processes of a home. It is handed the time and does no I/O.

At each beat a process publishes its claim and then reads the others'. Of two that bid at once, at
least one therefore sees the other, and no lock is needed that a frozen process could keep. Nor are
clocks compared: a claim is dead once it has been seen to stand still.

In PostgreSQL the claims say only who should have duty. The database grants it, as a lease.
"""

import math
from collections.abc import Mapping
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from msgspec import Struct

BEAT_S = 0.5
VALID_S = 2.0  # a holder stops by itself this long after its last beat
EXPIRY_S = 3.0  # and the others wait this long
LEAVING_S = 1.0  # for an alert that is on its way to be noted as sent
_LOOKS_BEFORE_EXPIRY = 4  # or a process that was itself frozen would take all others for dead


class DutyState(StrEnum):
    WAITING = auto()
    BIDDING = auto()  # it has said that it wants duty, and waits for the others to let go
    HOLDING = auto()
    LEAVING = auto()  # it starts nothing more, and keeps the others out a moment longer
    ALONE = auto()  # claims cannot be exchanged; better two alerts than none


class Situation(Enum):
    CLEAR = auto()  # no other process is better placed, and all are waiting
    OCCUPIED = auto()  # none is better placed, but one is not waiting
    OUTRANKED = auto()
    OVERDUE = auto()  # the state has lasted longer than it may
    REFUSED = auto()  # the database has not granted it the lease
    BLIND = auto()


_W, _B, _H, _L, _A = DutyState
# fmt: off
TRANSITIONS = {
    state: dict(zip(Situation, row, strict=True)) for state, row in {
        #               CLEAR OCCUPIED OUTRANKED OVERDUE REFUSED BLIND
        DutyState.WAITING: (_B,   _B,      _W,       _W,     _B,     _A),
        DutyState.BIDDING: (_H,   _B,      _W,       _B,     _B,     _A),
        DutyState.HOLDING: (_H,   _H,      _L,       _B,     _B,     _A),
        DutyState.LEAVING: (_L,   _L,      _L,       _W,     _L,     _A),
        DutyState.ALONE:   (_H,   _B,      _W,       _A,     _B,     _A),
    }.items()
}
# fmt: on


class Rank(NamedTuple):
    """The better placed process gets duty. Earlier fields count for more."""

    follows: bool = True  # its household is running
    has_untold: bool = False  # an incident that it cannot store, and that no other has in hand
    stores: bool = True
    hears: bool = False  # a node reaches it
    serves: bool = False  # it is `serve`
    reaches: bool = True  # no alert's destination has been out of its machine's reach lately


class Claim(Struct, frozen=True):
    version: int = 1
    beat: int = 0
    state: DutyState = DutyState.BIDDING
    rank: Rank = Rank()
    handled: tuple[tuple[int, int], ...] = ()  # its latest incidents: a hash of the place, and when


class Moment(NamedTuple):
    """Time has passed only if it has on both: the first may count a suspend, or be virtual."""

    loop_s: float
    real_s: float

    def since(self, earlier: "Moment") -> float:
        return min(self.loop_s - earlier.loop_s, self.real_s - earlier.real_s)


class Contender:
    def __init__(self, name: str) -> None:
        self.name = name
        self.state = DutyState.BIDDING
        self.rivals: list[Claim] = []  # the living
        self._claim = Claim()
        self._claimed = self._renewed = self._left = Moment(-math.inf, -math.inf)
        self._stills: dict[str, tuple[int, Moment, int]] = {}  # the beat, since when, and looks

    def is_on_duty(self, now: Moment) -> bool:
        return self.state is _A or (self.state is _H and now.since(self._renewed) < VALID_S)

    def claim(self, rank: Rank, handled: tuple[tuple[int, int], ...], now: Moment) -> Claim:
        """What to publish next."""
        self._check_deadline(now)
        self._claim = Claim(1, self._claim.beat + 1, self.state, rank, handled)
        self._claimed = now
        return self._claim

    def see(self, others: Mapping[str, Claim] | None, now: Moment, granted: bool = True) -> None:
        """Take in what was read after publishing. None if either step failed."""
        self._check_deadline(now)
        if others is None:
            self.rivals = []
            return self._go(Situation.BLIND, now)
        living = self._living(others, now)
        self.rivals = list(living.values())
        own = _order(self.name, self._claim.rank, self.state)
        if any(_order(name, other.rank, other.state) > own for name, other in living.items()):
            self._go(Situation.OUTRANKED, now)
        elif not granted:
            self._go(Situation.REFUSED, now)
        elif any(other.state is not _W for other in self.rivals):
            self._go(Situation.OCCUPIED, now)
        else:
            self._go(Situation.CLEAR, now)
        self._renewed = self._claimed

    def depose(self, now: Moment) -> None:
        self._go(Situation.REFUSED, now)

    def _check_deadline(self, now: Moment) -> None:
        has_left = self.state is _L and now.since(self._left) >= LEAVING_S
        if has_left or (self.state is _H and not self.is_on_duty(now)):
            self._go(Situation.OVERDUE, now)

    def _go(self, sight: Situation, now: Moment) -> None:
        before, self.state = self.state, TRANSITIONS[self.state][sight]
        if self.state is _L and before is not _L:
            self._left = now

    def _living(self, others: Mapping[str, Claim], now: Moment) -> dict[str, Claim]:
        stills, living = {}, {}
        for name, other in others.items():
            beat, since, looks = self._stills.get(name, (-1, now, 0))
            if beat != other.beat:
                since, looks = now, 0
            stills[name] = other.beat, since, looks + 1
            # What was read may be as old as this process's own claim.
            if looks < _LOOKS_BEFORE_EXPIRY or self._claimed.since(since) < EXPIRY_S:
                living[name] = other
        self._stills = stills
        return living


def _order(name: str, rank: Rank, state: DutyState) -> tuple[Rank, bool, str]:
    return rank, state is _H, name
