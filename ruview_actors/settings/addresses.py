"""Hosts and URLs as the owner writes them. Errors never repeat one, as it may hold a secret."""

import ipaddress
from urllib.parse import SplitResult, urlsplit

LOOPBACK_HOSTS = frozenset({"localhost", "127.0.0.1", "::1"})


HTTP_SCHEMES = {"http": "http", "ws": "http", "https": "https", "wss": "https"}


def split_url(url: str, default_scheme: str) -> SplitResult:
    """Errors never repeat the URL, which may hold a password."""
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"{default_scheme}://{url}")
        if parts.hostname and parts.port != 0 and " " not in url:
            return parts
    except ValueError:
        pass
    raise ValueError("the address needs a host name, and a port from 1 to 65535 if it has one")


def host_and_port(host: str, port: int | str) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def local_host(bound: str) -> str:
    """The address at which this machine reaches a server that listens on `bound`."""
    host = bound.strip("[]")
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


_DEFAULT_PORTS = {"http": 80, "https": 443}


Origin = tuple[str, str, int]  # scheme, host, port


def web_address(url: str) -> tuple[Origin, str]:
    """The origin and path of an http(s) URL. Errors never repeat it, as it may hold a secret."""
    problem = ValueError("write it as http(s)://host[:port]/path, with no user name or spaces")
    if not (url.isascii() and url.isprintable()) or " " in url or "\\" in url:
        raise problem
    try:
        parts = urlsplit(url)
        port = parts.port or _DEFAULT_PORTS[parts.scheme]
    except (ValueError, KeyError):
        raise problem from None
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname or "@" in parts.netloc:
        raise problem
    return (parts.scheme, parts.hostname, port), parts.path


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
