"""Have the alerts got through, and has each destination been tried?"""

from collections.abc import Iterator

from ruview_actors.alerts.drill import drilled_key
from ruview_actors.alerts.ledger import IN_HAND
from ruview_actors.alerts.routes import Route, routes_of
from ruview_actors.cli.diagnosis.findings import Finding
from ruview_actors.history.store import Store
from ruview_actors.model.errors import SetupError
from ruview_actors.model.events import INCIDENTS
from ruview_actors.model.text import first_of
from ruview_actors.model.times import now_ms
from ruview_actors.settings.resolved import Settings

_IN_FLIGHT_S = 2
_DRILL = "ruview-actors alerts test"


def check_alerts(settings: Settings, store: Store | None) -> Iterator[Finding]:
    """`store` is None in a home that has no history file yet."""
    try:
        routes = routes_of(settings)
    except SetupError:
        return  # reported with the other settings
    if store:
        for route in routes:
            yield from _check_deliveries(route, store)
    untried = [r.name for r in routes if not (store and store.deliveries.recall(drilled_key(r)))]
    if untried:
        message = f"no drill has reached {first_of(untried)}, or the latest did not"
        yield Finding("warning", "alerts_untested", "alerts", message, _DRILL)
    elif routes:
        yield Finding("ok", "alerts_tested", "alerts", "a drill has reached every destination")


def _check_deliveries(route: Route, store: Store) -> Iterator[Finding]:
    problem = store.deliveries.recall(route.problem_key)
    due_ms = now_ms() - (route.after_s + (0 if problem else _IN_FLIGHT_S)) * 1000
    waiting = store.deliveries.waiting(route.key, route.kinds.intersection(INCIDENTS), IN_HAND)
    late = sum(e.is_open and sent is None and e.timestamp_ms <= due_ms for e, sent in waiting)
    fix = f"Correct the destination, keep `serve` running, and try it with `{_DRILL}`."
    if late:
        message = f"{route.name} has not been told of {late} open incident{'s' * (late > 1)}"
        message += f": {problem}" if problem else ""
        yield Finding("problem", "alert_undelivered", "alerts", message, fix)
    elif problem:
        message = f"the last message to {route.name} failed: {problem}"
        yield Finding("problem", "alert_failing", "alerts", message, fix)
