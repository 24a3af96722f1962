"""What limits the page's answers, and whether anyone would be told of an incident."""

from collections.abc import Sequence

from msgspec import Struct

from ruview_actors.bridge import Bridge
from ruview_actors.household.snapshot import CareStatus
from ruview_actors.model.readings import LinkState
from ruview_actors.model.text import first_of
from ruview_actors.model.times import spoken_time
from ruview_actors.tools.nodes import LinkStatus

_LINKS = {"broker": "The MQTT broker", "server": "RuView's sensing server"}


class Check(Struct):
    name: str
    works: bool | None  # None: it is not set up
    text: str


def notices(
    bridge: Bridge,
    *,
    links: Sequence[LinkStatus],
    partial: bool,
    deaf: bool,
    simulating: bool,
    with_recording: bool,
) -> list[str]:
    """`deaf`: there are nodes whose open incidents this sign-in is not told of."""
    problem = bridge.history.recording().problem if with_recording else None
    texts = [
        deaf and "This sign-in is not told of every open alarm, so one may be missing here.",
        partial and "This is a partial view: this sign-in may see only some of the sensors.",
        *(
            f"{_LINKS.get(link.kind, 'Home Assistant')} at {link.address} is not connected"
            + (f": {link.last_error}." if link.last_error else ".")
            for link in links
            if link.state is not LinkState.CONNECTED
        ),
        simulating and "RuView is running its simulator, whose made-up people are left out.",
        bridge.config.problem and "The latest change to the settings is not in use.",
        problem and f"Falls may be missing from the record: {problem}.",
    ]
    return [text for text in texts if text]


def checks(bridge: Bridge, care: CareStatus | None) -> list[Check]:
    """`care` is None for a sign-in that lacks some nodes."""
    found = [_alerts(bridge), _heartbeat(bridge)]
    return [_watch(bridge), *found, _routine(care)] if care else found


def _watch(bridge: Bridge) -> Check:
    if problems := bridge.readiness.problems():
        return Check("Watching", False, f"An alarm could be missed: {'; '.join(problems)}.")
    return Check("Watching", True, "The sensors report, and events are being recorded.")


def _heartbeat(bridge: Bridge) -> Check:
    name, beat = "Heartbeat", bridge.readiness.heartbeat
    if beat is None:
        return Check(name, None, "Not set up, so nobody is told if the power or internet fails.")
    last = beat.last_ms and spoken_time(beat.last_ms, bridge.settings.time_zone)
    since = f" The last went out at {last}." if last else " None has gone out yet."
    if bridge.readiness.problems():
        return Check(name, False, f"Held back, so that its monitor raises an alarm.{since}")
    if beat.problem:
        return Check(name, False, f"Failing: {beat.problem}.{since}")
    return Check(name, beat.ok, since.strip())


def _routine(care: CareStatus) -> Check:
    name = "Inactivity alarm"
    if care.unjudged_rules:
        text = f"With a sensor silent, these cannot be judged: {first_of(care.unjudged_rules)}."
        return Check(name, False, text)
    if care.routine == "off":
        return Check(name, None, "This alarm is turned off.")
    if care.routine == "learning":
        return Check(name, True, "Watched with wide limits, while the routine is being learnt.")
    return Check(name, True, f"Watched, by a routine learnt over {care.days_learnt} days.")


def _alerts(bridge: Bridge) -> Check:
    if problems := bridge.alerts.problems():
        return Check("Alerts", False, f"Failing. {'; '.join(problems)}.")
    if not (count := len(bridge.settings.config.alerts)):
        return Check("Alerts", None, "None are set up, so nobody is told of a fall.")
    return Check("Alerts", True, f"{count} set up, with no failure.")
