"""Turns silent sensors into one message when the silence has lasted, and one all-clear.

An outage that ends before it could be told, as in quiet hours, is told afterwards.
"""

from collections.abc import Collection
from datetime import tzinfo
from typing import NamedTuple

from ruview_actors.alerts.messages import Alert, Urgency, bulletin, sensor_name
from ruview_actors.alerts.routes import OUTAGE
from ruview_actors.history.status import STALLED_MS
from ruview_actors.history.store import Coverage
from ruview_actors.household.snapshot import Snapshot
from ruview_actors.model.nodes import NodeId, natural_order
from ruview_actors.model.text import first_of
from ruview_actors.model.times import CLOCK_IS_SET_MS, DAY_MS, now_ms, spoken_time, to_ms

_ANY = ""  # stands for the sensors of a home in which none has ever reported
_STRAGGLER_S = 60.0  # how long an all-clear waits for the rest of the sensors

Silences = dict[str, tuple[int, int]]  # by node: when it fell silent and came back, in Unix ms


class News(NamedTuple):
    message: Alert
    told: frozenset[str]  # the silent nodes that people will then know of


class Outages:
    """Handed the household's snapshot and Trio's time."""

    def __init__(self, after_s: float) -> None:
        self._after_s = after_s
        self._states: dict[str, tuple[bool, float]] = {}  # by node: whether heard, and since when
        self._untold: Silences = {}

    def forget(self) -> None:
        """Nothing was watched for a while."""
        self._states = {}

    def take_untold(self) -> Silences:
        """The outages that `news` has seen end, of which nobody was told."""
        untold, self._untold = self._untold, {}
        return untold

    def news(self, snapshot: Snapshot, told: frozenset[str], now: float) -> News | None:
        nodes = [node for node in snapshot.nodes.values() if not node.simulator]
        heard = {n.node_id: n.heard for n in nodes if not NodeId.parse(n.node_id).is_pseudonym}
        if not nodes or _ANY in told:
            heard[_ANY] = any(node.heard for node in nodes)
        for key, (was_heard, since) in self._states.items():
            if heard.get(key) and not was_heard and key not in told and now - since > self._after_s:
                self._untold[key] = now_ms() - to_ms(now - since), now_ms()
        states = self._states = {
            key: old if (old := self._states.get(key)) and old[0] == is_heard else (is_heard, now)
            for key, is_heard in heard.items()
        }
        silent = {key for key, is_heard in heard.items() if not is_heard}
        if any(now - states[key][1] > self._after_s for key in silent - told):
            since_ms = now_ms() - to_ms(now - min(states[key][1] for key in silent - told))
            return News(_outage(snapshot, silent - told, silent, since_ms), told | silent)
        back = told.intersection(heard) - silent
        if back and (not told & silent or all(now - states[k][1] > _STRAGGLER_S for k in back)):
            return News(_all_clear(snapshot, back, told & silent), told - back)
        return None


def unwatched(coverage: Coverage, after_s: float, zone: tzinfo) -> Alert | None:
    """For the latest time in which no bridge ran, if it was long, lately and no pause."""
    began_ms, ended_ms, pause = coverage.previous_ms, coverage.since_ms, coverage.last_pause
    lost_ms = ended_ms - began_ms - (pause.overlap_ms(began_ms, ended_ms) if pause else 0)
    is_news = began_ms > CLOCK_IS_SET_MS and 0 <= now_ms() - ended_ms < DAY_MS / 2
    if not is_news or lost_ms <= max(to_ms(after_s), STALLED_MS):
        return None
    text = (
        f"Nobody was watching the home from {spoken_time(began_ms, zone)} to "
        f"{spoken_time(ended_ms, zone)}, as ruview-actors was not running. It is running again."
    )
    return bulletin(OUTAGE, "Sensing was out", text, Urgency.USUAL, zone, active=False)


def joined(earlier: Silences, later: Silences) -> Silences:
    """A node that was silent twice has one span, which covers both."""
    return earlier | {key: (earlier.get(key, span)[0], span[1]) for key, span in later.items()}


def bygone(snapshot: Snapshot, silences: Silences) -> Alert:
    starts, ends = zip(*silences.values(), strict=True)
    began, ended = (spoken_time(ms, snapshot.zone) for ms in (min(starts), max(ends)))
    text = f"Between {began} and {ended}, nothing came for a time from: "
    text += f"{_named(snapshot, silences)}. A fall there could have been missed."
    return _message(snapshot, "Sensing was out", text, Urgency.USUAL, silences, active=False)


def _outage(snapshot: Snapshot, new: set[str], silent: set[str], since_ms: int) -> Alert:
    since = spoken_time(since_ms, snapshot.zone)
    if any(node.heard and not node.simulator for node in snapshot.nodes.values()):
        text = f"Nothing has come since {since} from: {_named(snapshot, new)}. "
        text += "A fall there would be missed."
        if rules := snapshot.care.unjudged_rules:
            text += f" These rules cannot be judged: {first_of(rules, 6)}."
    else:
        text = f"No sensor has reported since {since}. Nobody is watching the home: "
        text += "a fall would be missed, and no rule can be judged."
    return _message(snapshot, "Sensing is out", text, Urgency.HIGH, silent, active=True)


def _all_clear(snapshot: Snapshot, back: Collection[str], silent: Collection[str]) -> Alert:
    when = spoken_time(now_ms(), snapshot.zone)
    text = f"Sensing is working again, as of {when}."
    if silent:
        text = f"Reporting again as of {when}: {_named(snapshot, back)}. "
        text += f"Still silent: {_named(snapshot, silent)}."
    return _message(snapshot, "Sensing is back", text, Urgency.USUAL, back, active=False)


def _message(
    snapshot: Snapshot, title: str, text: str, urgency: Urgency, ids: Collection[str], active: bool
) -> Alert:
    node_ids = sorted(filter(None, ids), key=natural_order)
    return bulletin(OUTAGE, title, text, urgency, snapshot.zone, node_ids=node_ids, active=active)


def _named(snapshot: Snapshot, ids: Collection[str]) -> str:
    in_order = sorted(filter(None, ids), key=natural_order)
    rooms = {key: node.room.name for key, node in snapshot.nodes.items()}
    return first_of([sensor_name(key, rooms.get(key)) for key in in_order], 6)
