"""Why a link is down, in our own words: what a peer wrote never reaches a log or an agent."""

import os
import socket
import ssl

_STATUSES = {
    401: "the server refused the token (401); set RUVIEW_API_TOKEN, or its token in config.toml",
    403: "the server refused the token (403); set RUVIEW_API_TOKEN, or its token in config.toml",
    404: "the server has no such route (404); check that the address is RuView's",
    421: "the server refused this host name (421); start it with --allowed-host NAME",
}


class LinkError(Exception):
    """A peer that is away or misbehaves. `status` is its HTTP status, if it gave one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def refused(status: int) -> LinkError:
    return LinkError(_STATUSES.get(status, f"the server answered with status {status}"), status)


def explain(error: BaseException) -> LinkError:
    """The innermost cause that the operating system or TLS can name."""
    reason = "the connection failed"
    cause: BaseException | None = error
    for _ in range(10):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return LinkError("the TLS certificate is not trusted, or is for another name")
        if isinstance(cause, ssl.SSLError):
            return LinkError("the TLS handshake failed; check that the peer uses TLS")
        if isinstance(cause, socket.gaierror | UnicodeError):
            return LinkError("the host name was not found")
        if isinstance(cause, TimeoutError):
            reason = "no answer in time"
        elif isinstance(cause, OSError) and cause.errno:
            reason = os.strerror(cause.errno).lower()
        if isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        elif cause is not None:
            cause = cause.__cause__ or cause.__context__
    return LinkError(reason)
