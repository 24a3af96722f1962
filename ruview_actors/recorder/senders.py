"""How an alert travels: an HTTP POST or an MQTT message."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import msgspec
import trio

from ruview_actors.outgoing import open_http_client
from ruview_actors.recorder.events import Event
from ruview_actors.recorder.routes import Route
from ruview_actors.settings.recording import AlertFormat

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
    rule = route.rule
    async with open_http_client(TIMEOUT_S) as client:
        import httpx2

        headers = {"Content-Type": _CONTENT_TYPES[rule.format]}
        if rule.token:
            headers["Authorization"] = f"Bearer {rule.token}"

        async def post(event: Event, repeat: bool) -> None:
            try:
                with trio.fail_after(TIMEOUT_S):
                    # Streamed, so that the reply's body, of whatever size, is never read.
                    async with client.stream(
                        "POST",
                        rule.webhook or "",
                        content=render(event, repeat, rule.format),
                        headers=headers | {"X-Ruview-Event-Id": event.event_id},
                    ) as response:
                        if not response.is_success:
                            raise Undelivered(f"the webhook answered {response.status_code}")
            except (
                httpx2.HTTPError,
                httpx2.InvalidURL,
                OSError,
                UnicodeError,
                trio.TooSlowError,
            ) as error:
                raise Undelivered(f"the webhook was not reached ({type(error).__name__})") from None

        yield post
