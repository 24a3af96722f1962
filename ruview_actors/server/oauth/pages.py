"""The pages of a sign-in. They run no script, and all that a client says of itself is text."""

import base64
import hashlib
from html import escape

from ruview_actors.model.text import printable
from ruview_actors.server.http.responses import response
from ruview_actors.server.oauth.clients import OAuthClient, host_of, is_loopback_uri

_STYLE = (
    ":root{color-scheme:light dark}"
    "body{font:1.1rem/1.5 system-ui;max-width:34rem;margin:2rem auto;padding:0 1rem;"
    "overflow-wrap:anywhere}"
    "#code{font:bold 2.2rem monospace;letter-spacing:.08em}"
    "code{display:block;padding:.8rem;border:1px solid;border-radius:.4rem;user-select:all}"
)
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest())
_HEADERS = (
    b"Content-Security-Policy: default-src 'none'; style-src 'sha256-%b'; base-uri 'none'; "
    b"frame-ancestors 'none'\r\nReferrer-Policy: no-referrer\r\n" % _STYLE_HASH
)


def consent_page(client: OAuthClient, redirect_uri: str, code: str, next_query: str) -> bytes:
    shown = f"{code[:5]}-{code[5:]}"
    if is_loopback_uri(redirect_uri):
        caution = "That is a program on this device, and any program here could use this name."
    else:
        caution = "Anyone can use any name, so go on only if you know that address."
    return _page(
        200,
        "Connect to this home",
        f"<p><b><bdi>{_text(client.name)}</bdi></b> asks to know about this home. "
        f"Access will go to <b>{_text(host_of(redirect_uri))}</b>. {caution}</p>"
        f'<p id="code">{shown}</p>'
        "<p>The home's owner lets it in with this command, on the machine that runs the bridge:</p>"
        f"<code>ruview-actors approve {shown} --agent NAME --role carer</code>"
        "<p>This page then goes on by itself. If you did not start this, close it, and give the "
        "code to nobody.</p>",
        f'<meta http-equiv="refresh" content="2; url=?{escape(next_query)}">',
    )


def refusal_page(status: int, reason: str) -> bytes:
    return _page(status, "This sign-in cannot go on", f"<p>{_text(reason)}</p>")


def _text(outside: str) -> str:
    return escape(printable(outside))


def _page(status: int, title: str, body: str, head: str = "") -> bytes:
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">{head}'
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>{body}</html>"
    )
    return response(status, page.encode(), "text/html; charset=utf-8", _HEADERS)
