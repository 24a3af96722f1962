"""How an alert travels: to a webhook, ntfy, Apprise or an MQTT topic."""

import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

import msgspec
import trio

from ruview_actors.alerts.destinations import Apprise, Destination, MqttTopic, Ntfy, Webhook
from ruview_actors.alerts.messages import Alert, Urgency
from ruview_actors.network import mqtt
from ruview_actors.network.failures import LinkError, explain
from ruview_actors.network.http import NotAccepted, open_http_client, post
from ruview_actors.settings.recording import AlertFormat

if TYPE_CHECKING:
    from httpx2 import AsyncClient

TIMEOUT_S = 10.0
APPRISE_TIMEOUT_S = 30.0
MAX_RETRY_AFTER_S = 3600.0
_NTFY_MAX_CHARACTERS = 1000  # its limit is 4096 bytes
_CONTENT_TYPES = {
    AlertFormat.JSON: "application/json",
    AlertFormat.TEXT: "text/plain; charset=utf-8",
}
# Any other failure is the destination's own, and would meet the next message too.
_REFUSALS_OF_THE_MESSAGE = (400, 406, 409, 413, 415, 422)

Send = Callable[[Alert], Awaitable[None]]


class Undelivered(Exception):
    """The text names the cause and never the address, which may hold a secret."""

    def __init__(self, cause: str, status: int | None = None, retry_after_s: float = 0) -> None:
        super().__init__(cause)
        self.retry_after_s = retry_after_s
        self.was_answered = status is not None
        self.is_refusal = status in _REFUSALS_OF_THE_MESSAGE
        self.may_be_the_message = self.is_refusal or status == 500


def render(message: Alert, form: AlertFormat) -> bytes:
    link = message.acknowledge_url
    if form is AlertFormat.TEXT:
        return f"{_with_link(message)}\n{message.fields['time']} {message.event_id}".encode()
    extra = {"message": message.text} | ({"acknowledge_url": link} if link else {})
    return msgspec.json.encode(message.fields | extra)


@asynccontextmanager
async def open_sender(destination: Destination) -> AsyncIterator[Send]:
    if isinstance(destination, MqttTopic):
        yield partial(_publish, destination)
    elif isinstance(destination, Apprise):
        yield partial(_notify, destination, trio.CapacityLimiter(4))
    else:
        async with open_http_client(TIMEOUT_S) as client:
            if isinstance(destination, Ntfy):
                yield partial(_push, client, destination)
            else:
                yield partial(_post, client, destination)


async def _publish(to: MqttTopic, message: Alert) -> None:
    try:
        with trio.fail_after(TIMEOUT_S):
            await mqtt.publish(to.broker, to.topic, render(message, to.format))
    except (LinkError, trio.TooSlowError) as error:
        raise Undelivered(str(error) or "no answer in time") from None


async def _post(client: "AsyncClient", to: Webhook, message: Alert) -> None:
    headers = {"Content-Type": _CONTENT_TYPES[to.format], "RuView-Event-Id": message.event_id}
    await _request(client, to, "POST", to.url, render(message, to.format), headers)


async def _push(client: "AsyncClient", to: Ntfy, message: Alert) -> None:
    body: dict[str, object] = {
        "topic": to.topic,
        "title": message.title,
        "message": message.text[:_NTFY_MAX_CHARACTERS],
        "priority": message.urgency,
    }
    if not message.closes:
        body["sequence_id"] = message.event_id  # so that a reminder replaces the last
    if link := message.acknowledge_url:
        button = {"action": "http", "label": "Acknowledge", "method": "POST", "clear": True}
        body["actions"] = [button | {"url": link}]
    headers = {"Content-Type": "application/json"}
    await _request(client, to, "POST", f"{to.server}/", msgspec.json.encode(body), headers)
    if message.closes:
        with contextlib.suppress(Undelivered):  # older servers cannot clear
            url = f"{to.server}/{to.topic}/{message.event_id}/clear"
            await _request(client, to, "PUT", url, b"", {})


async def _request(
    client: "AsyncClient",
    to: Webhook | Ntfy,
    method: str,
    url: str,
    body: bytes,
    headers: dict[str, str],
) -> None:
    if to.authorization:
        headers["Authorization"] = to.authorization
    try:
        await post(client, url, body, headers, TIMEOUT_S, method=method)
    except NotAccepted as error:
        if (cause := error.__cause__) is None:
            who = "the webhook" if isinstance(to, Webhook) else "ntfy"
            wait_s = min(_seconds_in(error.retry_after), MAX_RETRY_AFTER_S)
            raise Undelivered(f"{who} answered {error.status}", error.status, wait_s) from None
        timed_out = isinstance(cause, trio.TooSlowError)
        raise Undelivered("no answer in time" if timed_out else str(explain(cause))) from None


def _seconds_in(retry_after: str) -> float:
    if retry_after.isdecimal():
        return float(retry_after)
    from email.utils import parsedate_to_datetime

    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0


async def _notify(to: Apprise, threads: trio.CapacityLimiter, message: Alert) -> None:
    def notify() -> None:
        import apprise

        logging.getLogger("apprise").disabled = True  # it repeats addresses and answers
        services = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
        if not services.add(to.url):
            raise Undelivered("Apprise does not know this address; check its form")
        is_urgent = message.urgency >= Urgency.HIGH
        if not services.notify(
            body=_with_link(message),
            title=message.title,
            notify_type=apprise.NotifyType.WARNING if is_urgent else apprise.NotifyType.INFO,
            body_format=apprise.NotifyFormat.TEXT,
        ):
            raise Undelivered("Apprise could not deliver; `apprise -vv -b test URL` tells why", 500)

    with trio.move_on_after(APPRISE_TIMEOUT_S):
        return await trio.to_thread.run_sync(notify, abandon_on_cancel=True, limiter=threads)
    raise Undelivered("no answer in time")


def _with_link(message: Alert) -> str:
    link = message.acknowledge_url
    return f"{message.text}\nAcknowledge: {link}" if link else message.text
