"""Binds the port and loads the certificate, or says in one line why it cannot."""

import errno
import socket
import ssl
import sys

from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import quoted
from ruview_actors.settings.config import Http

# Files, upstream links and the databases must still open when clients have taken their share.
_RESERVED_DESCRIPTORS = 64


def bind(http: Http) -> socket.socket:
    host = http.host.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, http.port), family=family, backlog=4096)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise SetupError(
                f"port {http.port} is taken, perhaps by another `serve`. "
                "Stop that program, or choose a port with --port."
            ) from None
        raise SetupError(
            f"cannot listen on {quoted(host)}, port {http.port}: {error}. Check --host and --port."
        ) from None
    listener.setblocking(False)
    return listener


def tls_context(http: Http) -> ssl.SSLContext | None:
    if http.tls_cert is None and http.tls_key is None:
        return None
    if http.tls_cert is None or http.tls_key is None:
        raise SetupError("TLS needs both --tls-cert and --tls-key.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(http.tls_cert, http.tls_key, password="")
    except OSError as error:
        raise SetupError(
            f"cannot load {http.tls_cert} and {http.tls_key}: {error}. "
            "Give a PEM certificate and its key, without a password."
        ) from None
    return context


def connection_capacity(wanted: int) -> int:
    """Raise the limit on open files as far as needed and allowed, and return what fits."""
    if sys.platform == "win32":
        return wanted
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = wanted + _RESERVED_DESCRIPTORS
    # 10,240 is the most that macOS accepts, although it reports no hard limit.
    ceiling = 10_240 if hard == resource.RLIM_INFINITY else hard
    if soft != resource.RLIM_INFINITY and soft < needed:
        soft = max(soft, min(needed, ceiling))
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        return max(1, soft - min(_RESERVED_DESCRIPTORS, soft // 2))
    return wanted
