"""The morning's summary of the night."""

from datetime import datetime, timedelta

from ruview_actors.access.policy import Policy
from ruview_actors.alerts.messages import Message, Urgency, bulletin
from ruview_actors.alerts.routes import Route
from ruview_actors.history.writer import HistoryWriter
from ruview_actors.model.hours import MINUTES_A_DAY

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


async def night_summary(writer: HistoryWriter, policy: Policy) -> Message:
    zone = writer.settings.time_zone
    if pause := policy.rules.pause:
        text = f"Sensing is paused {pause.ending(zone, 'someone resumes it')}, so there is no news."
    else:
        count = sum(n for _, n in writer.view.open_incidents.counts)
        text = f"Open incidents: {count or 'none'}."
    return bulletin("summary", "Last night", text, Urgency.LOW, zone)
