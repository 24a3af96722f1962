"""The morning's summary of the night."""

from datetime import datetime, timedelta

import trio

from ruview_actors.access.policy import Policy
from ruview_actors.alerts.messages import Alert, Urgency, bulletin
from ruview_actors.alerts.routes import Route
from ruview_actors.history.days import DaysRequest, read_days
from ruview_actors.history.writer import HistoryWriter
from ruview_actors.model.errors import Refusal
from ruview_actors.model.hours import MINUTES_A_DAY
from ruview_actors.storage.database import Unavailable

_LATEST_MINUTES = 6 * 60  # after which it would be no news


def summary_due(route: Route, now: float) -> str | None:
    """The date of the summary whose time has come, if any."""
    if route.summary_minute is None:
        return None
    moment = datetime.fromtimestamp(now, route.settings.time_zone)
    late = (moment.hour * 60 + moment.minute - route.summary_minute) % MINUTES_A_DAY
    quiet, held = route.quiet, 0
    if quiet and quiet.holds(route.summary_minute):
        held = (quiet.end - route.summary_minute) % MINUTES_A_DAY
    if late >= held + _LATEST_MINUTES:
        return None
    return (moment - timedelta(minutes=late)).date().isoformat()


async def night_summary(writer: HistoryWriter, policy: Policy, date: str) -> Alert:
    """It goes even with nothing to tell, since people take its absence for a fault."""
    zone = writer.settings.time_zone
    if pause := policy.rules.pause:
        text = f"Sensing is paused {pause.ending(zone, 'someone resumes it')}, so there is no news."
    else:
        text = await _night(writer, date)
        if writer.household.snapshot(trio.current_time()).care.away:
            text = f"Marked as away. {text}"
    if count := sum(count for _, count in writer.view.open_incidents.counts):
        text += f" {count} incident{' is' if count == 1 else 's are'} still unacknowledged."
    return bulletin("summary", "Last night", text, Urgency.LOW, zone)


async def _night(writer: HistoryWriter, date: str) -> str:
    try:
        found = await read_days(writer.settings, writer.database.use, DaysRequest(since="3d"))
    except (Unavailable, Refusal):
        return "Nothing is known of last night: the history cannot be read."
    days = [day for day in found.days if day.date <= date]
    if not days or days[-1].date != date:
        return "Nothing is known of last night: no sensor was recorded."
    words = [days[-1].summary]
    if eve := days[-2] if len(days) > 1 else None:
        if eve.to_bed_at:
            words.insert(0, f"To bed at {datetime.fromisoformat(eve.to_bed_at):%H:%M}.")
        words += [f"Yesterday: {remark}" for remark in eve.unusual]
    if found.usual.up_at:
        words.append(f"Usually up at about {found.usual.up_at}.")
    return " ".join(words)
