"""The page behind an alert's `acknowledge_url`. It tells nothing of the home.

Only a POST acknowledges, since mail scanners and link previews fetch every link.
"""

from urllib.parse import parse_qs

from ruview_actors.alerts.links import PATH
from ruview_actors.bridge import Bridge
from ruview_actors.model.errors import Refusal
from ruview_actors.model.nodes import ALL_NODES
from ruview_actors.server.http.connection import Connection
from ruview_actors.server.http.framing import Head
from ruview_actors.server.http.responses import response
from ruview_actors.server.http.site import Open, Responder, Routes

_AGENT = "alert-link"  # in the audit trail
_HEADERS = (
    b"Content-Security-Policy: default-src 'none'; style-src 'unsafe-inline'; "
    b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'\r\n"
    b"Referrer-Policy: no-referrer\r\nX-Robots-Tag: noindex\r\n"
    b"Access-Control-Allow-Origin: *\r\n"  # for the button in ntfy's web app
)
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
<style>
body {{ font: 1.2rem/1.5 system-ui, sans-serif; max-width: 28rem; margin: 12vh auto;
  padding: 1rem }}
button {{ font: inherit; width: 100%; padding: 1rem; border: 0; border-radius: .5rem;
  background: #1f5fbf; color: white }}
</style>
<main><h1>{title}</h1><p>{text}</p>{form}</main>
"""


def _page(status: int, title: str, text: str, form: str = "") -> bytes:
    body = _PAGE.format(title=title, text=text, form=form).encode()
    return response(status, body, "text/html; charset=utf-8", _HEADERS)


_ASKING = _page(
    200,
    "Acknowledge this alert?",
    "Do so once someone has checked, or is on the way. The reminders stop, and all who were "
    "alerted are told.",
    '<form method="post"><button>Acknowledge</button></form>',
)
_DONE = _page(200, "Acknowledged", "The reminders have stopped, and all who were alerted are told.")
_INVALID = _page(
    404, "This link no longer works", "Use the link in the newest reminder, or the dashboard."
)
_FAILED = _page(503, "Not acknowledged", "It could not be recorded. Try again in a moment.")


def acknowledging_routes(bridge: Bridge) -> Routes:
    async def answer(head: Head) -> bytes:
        secret = parse_qs(head.query).get("t", [""])[0].strip()
        ticket = await bridge.alerts.links.check(secret)
        if not (ticket and (route := bridge.alerts.route_of(ticket))):
            bridge.audit.record(_AGENT, "events.acknowledge", None, False, "bad or expired link")
            return _INVALID
        if head.method == "GET":
            return _ASKING
        try:
            event = await bridge.history.acknowledge(ticket.event_id, ALL_NODES, route.name, "")
        except Refusal:
            return _FAILED
        if event is None:
            return _INVALID
        reason = f"{ticket.event_id} through {route.name}"
        bridge.audit.record(_AGENT, "events.acknowledge", None, True, reason)
        return _DONE

    def responder(head: Head) -> Responder:
        async def later(connection: Connection) -> bytes:
            return await answer(head)

        return lambda body: later

    return {(method, PATH): Open(responder, any_origin=True) for method in ("GET", "POST")}
