"""Web addresses, taken apart so that they can be compared."""

from urllib.parse import urlsplit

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
