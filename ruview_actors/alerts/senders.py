"""How an alert travels: an HTTP POST or an MQTT message."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

import msgspec
import trio

from ruview_actors.alerts.routes import Route
from ruview_actors.model.events import Event
from ruview_actors.network.failures import LinkError, explain
from ruview_actors.network.http import NotAccepted, open_http_client, post
from ruview_actors.network.mqtt import open_mqtt
from ruview_actors.settings.endpoints import Broker
from ruview_actors.settings.recording import AlertFormat, AlertRule

if TYPE_CHECKING:
    from httpx2 import AsyncClient

TIMEOUT_S = 10.0
_CONTENT_TYPES = {
    AlertFormat.JSON: "application/json",
    AlertFormat.TEXT: "text/plain; charset=utf-8",
}

Send = Callable[[Event, bool], Awaitable[None]]  # the event, and whether this is a reminder


class Undelivered(Exception):
    """The text names the cause and never the address, which may hold a secret."""


def render(event: Event, repeat: bool, form: AlertFormat) -> bytes:
    message = ("Still unacknowledged. " if repeat else "") + event.describe()
    if form is AlertFormat.TEXT:
        return f"{message}\n{event.time} {event.event_id}".encode()
    fields = msgspec.to_builtins(event)
    fields.pop("note", None)  # an agent's text does not leave the home this way
    extra = {"message": message, "repeat": repeat, "stored": event.is_stored}
    return msgspec.json.encode(fields | extra)


@asynccontextmanager
async def open_sender(route: Route) -> AsyncIterator[Send]:
    if route.broker:
        yield partial(_publish, route.broker, route.rule)
    else:
        async with open_http_client(TIMEOUT_S) as client:
            yield partial(_post, client, route.rule)


async def _publish(broker: Broker, rule: AlertRule, event: Event, repeat: bool) -> None:
    """Alerts are rare, so each has its own connection, which cannot have gone stale."""
    try:
        with trio.fail_after(TIMEOUT_S):
            async with open_mqtt(broker, ()) as connection:
                await connection.publish(rule.mqtt_topic or "", render(event, repeat, rule.format))
    except (LinkError, trio.TooSlowError) as error:
        raise Undelivered(str(error) or "no answer in time") from None


async def _post(client: "AsyncClient", rule: AlertRule, event: Event, repeat: bool) -> None:
    headers = {"Content-Type": _CONTENT_TYPES[rule.format], "RuView-Event-Id": event.event_id}
    if rule.token:
        headers["Authorization"] = f"Bearer {rule.token}"
    body = render(event, repeat, rule.format)
    try:
        await post(client, rule.webhook or "", body, headers, TIMEOUT_S)
    except NotAccepted as error:
        if (cause := error.__cause__) is None:
            raise Undelivered(f"the webhook answered {error.status}") from None
        timed_out = isinstance(cause, trio.TooSlowError)
        raise Undelivered("no answer in time" if timed_out else str(explain(cause))) from None
