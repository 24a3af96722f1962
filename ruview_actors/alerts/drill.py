"""A marked test alert through every destination, with or without a running bridge."""

import contextlib
import secrets
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import attrs
import trio
from msgspec import structs

from ruview_actors.alerts.links import Ticket, home_key, link
from ruview_actors.alerts.messages import first_word
from ruview_actors.alerts.routes import Route, routes_of
from ruview_actors.alerts.senders import Undelivered, open_sender
from ruview_actors.history.store import Store
from ruview_actors.household.falls import event_id
from ruview_actors.model.events import Event, EventKind
from ruview_actors.model.times import now_ms
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.database import FAULTS


class Outcome(NamedTuple):
    route: Route
    problem: str | None


def drilled_key(route: Route) -> str:
    return f"{route.destination_key} drilled"


def send_drill(settings: Settings) -> tuple[Event, list[Outcome]]:
    """At once, whatever `after`, `quiet` or a pause would hold back. Blocks. Raises SetupError.

    The event has no cursor if it could not be stored, and then cannot be acknowledged.
    """
    routes = list({r.destination_key: r for r in reversed(routes_of(settings))}.values())
    drill = Event(
        event_id=event_id(secrets.token_hex()),
        kind=EventKind.DRILL,
        node_id=None,
        room=None,
        timestamp_ms=now_ms(),
        simulated=False,
    )
    key = None
    with contextlib.suppress(*FAULTS), closing(Store(settings)) as store:
        with store.deliveries.together():
            store.journal.add(drill, ())
            cursor, stored_key = store.journal.last_cursor(), home_key(store)
            for route in routes:  # so that the bridge tells each who acknowledged
                store.deliveries.sent(route.key, drill.event_id, drill.timestamp_ms)
        drill, key = structs.replace(drill, cursor=str(cursor)), stored_key
    outcomes = trio.run(_send_to_all, settings, routes, drill, key)
    return drill, sorted(outcomes, key=lambda outcome: outcome.route.number)


def record_drill(settings: Settings, drill: Event, outcomes: Sequence[Outcome]) -> None:
    """For `doctor`. Blocks. Raises one of FAULTS."""
    with closing(Store(settings)) as store, store.deliveries.together():
        for route, problem in outcomes:
            store.deliveries.remember(drilled_key(route), "" if problem else str(now_ms()))
            if problem:
                store.deliveries.finish(route.key, drill.event_id)
            else:
                store.deliveries.remember(route.problem_key, "")


async def _send_to_all(
    settings: Settings, routes: Sequence[Route], drill: Event, key: str | None
) -> list[Outcome]:
    outcomes, public_url = [], settings.config.http.public_url

    async def send_to(route: Route) -> None:
        message, problem = first_word(drill, settings), None
        if public_url and key:
            url = link(public_url, key, Ticket(drill.event_id, route.key))
            message = attrs.evolve(message, acknowledge_url=url)
        async with open_sender(route.destination) as send:
            try:
                await send(message)
            except Undelivered as error:
                problem = str(error)
        outcomes.append(Outcome(route, problem))

    async with trio.open_nursery() as nursery:
        for route in routes:
            nursery.start_soon(send_to, route)
    return outcomes
